#pragma once

#include <coll/collectives.hpp>

namespace bench {

/// Collective. Measures the levels of the cost model that this job has, between pairs of its ranks.
/// The other levels keep the figures of the job's tuning table, or the defaults.
coll::detail::cost_model fit_model(coll::communicator& comm);

}  // namespace bench
