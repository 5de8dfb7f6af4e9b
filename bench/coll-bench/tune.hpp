#pragma once

#include "flags.hpp"

namespace coll {
class communicator;
}

namespace bench {

/// Races the algorithms that `automatic` holds, and has rank 0 write the winners as a tuning table.
/// Returns the exit status.
int tune(coll::communicator& comm, const flags& given);

}  // namespace bench
