#pragma once

namespace coll {
class communicator;
}

namespace bench {

/// Collective. Tests every pair of ranks, and prints a table on rank 0. Returns whether all worked.
bool examine_links(coll::communicator& comm);

}  // namespace bench
