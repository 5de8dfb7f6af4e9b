#pragma once

#include "call.hpp"
#include "operation.hpp"

// Collectives over several hosts, in which coll does the part within each host and MPI crosses the
// network. Whether a call has such a form follows from what all ranks know.
namespace coll::mpi {

bool moves_across_hosts(const call& made, compiled::collective which);
void move_across_hosts(const call& made, compiled::collective which,
                       const detail::arguments& given);

bool reduces_across_hosts(const call& made, const operation& with, compiled::collective which,
                          const detail::arguments& given);
void reduce_across_hosts(const call& made, operation& with, compiled::collective which,
                         const detail::arguments& given);

}  // namespace coll::mpi
