#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include <detail/os/ancestors.hpp>

namespace coll_run {

inline std::vector<pid_t> children() {
  return coll::detail::find_processes(
      [own = ::getpid()](int process) { return coll::detail::parent_of_process(process) == own; });
}

/// True too if the process has gone.
inline bool ignores(pid_t process, int signal) {
  return (coll::detail::status_of(process, "SigIgn", 16).value_or(~0ULL) >> (signal - 1) & 1U) != 0;
}

/// For a subreaper, which inherits the children of each that dies, that is all its descendants.
inline void kill_children() {
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    const std::vector<pid_t> left = children();
    if (left.empty()) return;
    for (const pid_t child : left) ::kill(child, SIGKILL);
    for (const pid_t child : left) ::waitpid(child, nullptr, 0);
  }
}

}  // namespace coll_run
