#pragma once

#include <mpi.h>

#include <memory>
#include <optional>
#include <vector>

#include <coll/communicator.hpp>
#include <coll/options.hpp>

#include "communicators.hpp"
#include "datatypes.hpp"

namespace coll::mpi {

/// What this library keeps between MPI_Init and MPI_Finalize.
class layer : detail::immovable {
 public:
  /// Ends the process if the program's MPI is not of the kind that this was built for.
  static void check_library();
  /// Collective over the world, once MPI has started.
  static void start();
  /// Call before MPI_Finalize, which stops the layer after the program's last callback. Then
  /// `status` is set to the error that that found, if any.
  static void prepare_to_stop(const void* caller, int* status);

  [[nodiscard]] bool is_device_memory(const void* address) const;

  /// Null before and after.
  static inline layer* running = nullptr;

  datatypes types;
  std::optional<communicators> comms;  ///< None if coll is not used.
  outcome why_unused = outcome::not_started;
  bool reports = false;
  bool has_devices = false;  ///< Some rank's MPI may take buffers that are on a GPU.
  /// The ranks of this host. MPI returns its errors, and no rank sends to another on it.
  MPI_Comm host = MPI_COMM_NULL;

 private:
  layer();
  ~layer();

  static int stop(MPI_Comm self, int keyval, void* value, void* state);
  void close(communicators& all) const;
  void connect(bool may_use_rdma);
  [[nodiscard]] std::optional<communicator> try_connect(MPI_Comm ranks, const options& given) const;

  int rank_ = 0;
  int (*cuda_pointer_attribute_)(void*, int, unsigned long long) = nullptr;
  const void* finalize_caller_ = nullptr;
  int* finalize_status_ = nullptr;
};

}  // namespace coll::mpi
