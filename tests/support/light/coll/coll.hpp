#pragma once

// Takes the place of <coll/coll.hpp> where the tests build many small programs, so that they share
// the one copy of connect() in support/job.cpp.

#include <coll/collectives.hpp>
#include <coll/options.hpp>

namespace coll {
communicator connect(const options& given = {});
}
