#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace coll {

/// Settings for `connect` and `run`. A field that is set wins over its environment variable.
struct options {
  std::optional<int> rank{};  ///< COLL_RANK
  std::optional<int> size{};  ///< COLL_SIZE
  std::string root{};         ///< COLL_ROOT: the `host:port` where rank 0 listens.
  std::string token{};        ///< COLL_TOKEN: the job's secret.
  std::string transport{};    ///< COLL_TRANSPORT: "auto", "shm" or "tcp".
  /// COLL_INTERFACE: the network interfaces for TCP, such as "ib", "=eth0" or "^docker,lo".
  std::string interface{};
  /// COLL_TIMEOUT: the deadline of a call; 30 minutes by default. May be `coll::never`.
  std::optional<std::chrono::duration<double>> timeout{};
  /// COLL_CONNECT_TIMEOUT: how long to wait for the other ranks to start; 5 minutes by default.
  std::optional<std::chrono::duration<double>> connect_timeout{};
  /// COLL_SILENCE_TIMEOUT: how long a rank may be stopped or cut off before the others give it up;
  /// 60 seconds by default. The shortest of the ranks' values holds for all.
  std::optional<std::chrono::duration<double>> silence_timeout{};
  std::string tuning{};  ///< COLL_TUNING: the path of a table from `coll-bench --tune`.
  std::string trace{};   ///< COLL_TRACE: the file that all ranks write a timeline to.
  std::string log{};     ///< COLL_LOG: "error", "warn" or "info".
};

}  // namespace coll
