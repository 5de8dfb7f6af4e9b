#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <vector>

#include <detail/os/descriptor.hpp>
#include <detail/os/linux/ancestors.hpp>

namespace coll_run {

/// The supervisor's descendants. As a subreaper it inherits the children of each that dies, so it
/// can find them all. The ranks stay in the process group that coll-run was started in.
class process_tree {
 public:
  static constexpr bool can_pin = true;

  process_tree() { coll::detail::checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl"); }

  /// For a rank to call between fork and exec.
  void enter(int rank, bool pins) const {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != supervisor_) ::_exit(1);
    if (pins) pin(rank);
  }

  /// Whether a terminal's signal has reached a process by itself.
  static bool hears_terminal(pid_t process) { return ::getpgid(process) == ::getpgrp(); }

  static void pass_on(pid_t process, int signal) { ::kill(process, signal); }

  static void note_start(pid_t /*rank*/) {}

  /// A rank has died of `signal`. Adds to `awaited` what it has left behind that may be acting on
  /// the signal, and passes that on if the rank alone `was_sent` it.
  static void adopt(pid_t /*process*/, int rank, int signal, bool was_sent,
                    std::map<pid_t, int>& awaited) {
    for (const pid_t child : children()) {
      if (awaited.contains(child) || !hears_terminal(child) || ignores(child, signal)) continue;
      awaited[child] = rank;
      if (was_sent) ::kill(child, signal);
    }
  }

  /// Whether it has to be called again soon. It never does, since every end raises SIGCHLD.
  static bool forget_ended(std::map<pid_t, int>& /*awaited*/) { return false; }

  static void kill_all() {
    while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
      const std::vector<pid_t> left = children();
      if (left.empty()) return;
      for (const pid_t child : left) ::kill(child, SIGKILL);
      for (const pid_t child : left) ::waitpid(child, nullptr, 0);
    }
  }

 private:
  static std::vector<pid_t> children() {
    return coll::detail::find_processes([own = ::getpid()](int process) {
      return coll::detail::parent_of_process(process) == own;
    });
  }

  /// True too if the process has gone.
  static bool ignores(pid_t process, int signal) {
    return (coll::detail::status_of(process, "SigIgn", 16).value_or(~0ULL) >> (signal - 1) & 1U) !=
           0;
  }

  /// To the rank-th of the cores that coll-run may use, going round if there are too few.
  static void pin(int rank) {
    std::array<cpu_set_t, 8> cores{};
    if (::sched_getaffinity(0, sizeof cores, cores.data()) != 0) return;
    int to_skip = rank % CPU_COUNT_S(sizeof cores, cores.data());
    std::size_t core = 0;
    while (!CPU_ISSET_S(core, sizeof cores, cores.data()) || to_skip-- > 0) ++core;
    cores = {};
    CPU_SET_S(core, sizeof cores, cores.data());
    ::sched_setaffinity(0, sizeof cores, cores.data());
  }

  pid_t supervisor_ = ::getpid();
};

}  // namespace coll_run
