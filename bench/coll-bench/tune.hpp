#pragma once

#include "algorithms.hpp"
#include "flags.hpp"

namespace bench {

/// Fits the cost model to this job, races the algorithms that `automatic` holds, and has rank 0
/// write the model and the winners as a tuning table. Returns the exit status.
int tune(coll::communicator& comm, const flags& given, const algorithm_table& known);

}  // namespace bench
