#pragma once

#include <mpi.h>

#include "buffer.hpp"
#include "call.hpp"

// MPI's blocking collectives on coll, with MPI's arguments. Each runs the call, or else returns why
// MPI is to, having written nothing.
namespace coll::mpi {

outcome barrier(call& made, MPI_Comm comm);
outcome bcast(call& made, void* data, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm);
outcome gather(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
               void* receive, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm);
outcome gatherv(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                void* receive, integers counts, integers displacements, MPI_Datatype type, int root,
                MPI_Comm comm);
outcome scatter(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                void* receive, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm);
outcome scatterv(call& made, const void* send, integers send_counts, integers send_displacements,
                 MPI_Datatype send_type, void* receive, MPI_Count count, MPI_Datatype type,
                 int root, MPI_Comm comm);
outcome allgather(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                  void* receive, MPI_Count count, MPI_Datatype type, MPI_Comm comm);
outcome allgatherv(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                   void* receive, integers counts, integers displacements, MPI_Datatype type,
                   MPI_Comm comm);
outcome alltoall(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                 void* receive, MPI_Count count, MPI_Datatype type, MPI_Comm comm);
outcome alltoallv(call& made, const void* send, integers send_counts, integers send_displacements,
                  MPI_Datatype send_type, void* receive, integers counts, integers displacements,
                  MPI_Datatype type, MPI_Comm comm);

outcome allreduce(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
                  MPI_Op op, MPI_Comm comm);
outcome reduce(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
               MPI_Op op, int root, MPI_Comm comm);
outcome reduce_scatter(call& made, const void* send, void* receive, integers counts,
                       MPI_Datatype type, MPI_Op op, MPI_Comm comm);
outcome reduce_scatter_block(call& made, const void* send, void* receive, MPI_Count count,
                             MPI_Datatype type, MPI_Op op, MPI_Comm comm);
outcome scan(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
             MPI_Op op, MPI_Comm comm);
outcome exscan(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
               MPI_Op op, MPI_Comm comm);

}  // namespace coll::mpi
