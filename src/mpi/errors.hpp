#pragma once

#include <mpi.h>

#include <coll/error.hpp>

#include "communicators.hpp"

// From coll's errors to MPI's error handlers.
namespace coll::mpi {

/// Thrown when a call that this library made to MPI has failed.
struct mpi_failure {
  int code;
};

inline void check(int status) {
  if (status != MPI_SUCCESS) throw mpi_failure{status};
}

/// Prints the diagnosis, unless that has been done, and calls the communicator's error handler with
/// a code that has it as its string. Returns that code.
int raise(MPI_Comm comm, context& failed, const error& failure);

}  // namespace coll::mpi
