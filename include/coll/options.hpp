#pragma once

/// @file
/// The settings of a job, given in code.

#include <chrono>
#include <optional>
#include <string>

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

/// Settings for `coll::connect`, `coll::run` and `coll::from_mpi`.
///
/// Every field has an environment variable, and a field that is set wins over it. Under `coll-run`,
/// `mpirun`, `srun` or `torchrun`, none needs to be set.
///
/// @code{.cpp}
/// comm = coll::connect({.rank = 1, .size = 4, .root = "node7:29400"});
/// @endcode
struct options {
  /// This rank's number, from 0 (`COLL_RANK`). By default, the launcher's.
  std::optional<int> rank{};
  /// The number of ranks (`COLL_SIZE`). By default, the launcher's, or 1 if there is none.
  std::optional<int> size{};
  /// The `host:port` or `[address]:port` where rank 0 listens (`COLL_ROOT`).
  std::string root{};
  /// The job's secret (`COLL_TOKEN`). A process that does not have it cannot join.
  std::string token{};
  /// "auto" (the default), "shm", "tcp" or "ucx" (`COLL_TRANSPORT`). A transport that is named as a
  /// template argument wins over it.
  std::string transport{};
  /// The network interfaces for TCP, such as "ib", "=eth0" or "^docker,lo" (`COLL_INTERFACE`, or
  /// else `NCCL_SOCKET_IFNAME` or `GLOO_SOCKET_IFNAME`). By default, the one that reaches rank 0.
  std::string interface{};
  /// The deadline of a call, counted from its first wait (`COLL_TIMEOUT`). It is 30 minutes by
  /// default, and may be `coll::never`.
  std::optional<std::chrono::duration<double>> timeout{};
  /// How long to wait for the other ranks to start (`COLL_CONNECT_TIMEOUT`); 5 minutes by default.
  std::optional<std::chrono::duration<double>> connect_timeout{};
  /// How long a rank may be stopped or cut off before the others report it as lost
  /// (`COLL_SILENCE_TIMEOUT`); 60 seconds by default. The shortest of the ranks' values holds for
  /// all.
  std::optional<std::chrono::duration<double>> silence_timeout{};
  /// The path of a tuning table from `coll-bench --tune` (`COLL_TUNING`). Every rank's table must
  /// have the same rules.
  std::string tuning{};
  /// The path of a file that all ranks write a timeline of their calls to (`COLL_TRACE`).
  std::string trace{};
  /// What coll prints on the standard error: "error", "warn" (the default) or "info" (`COLL_LOG`).
  std::string log{};
  /// How many consecutive ranks of a host share each NUMA node and last-level cache, such as
  /// "numa=32,cache=8", or "none" (`COLL_TOPOLOGY`). By default, it is where the ranks are bound.
  std::string topology{};
};

}  // namespace coll
