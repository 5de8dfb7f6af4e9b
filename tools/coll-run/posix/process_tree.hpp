#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <map>
#include <set>

#include <detail/os/posix/socket_files.hpp>
#include <detail/os/process.hpp>

namespace coll_run {

/// The supervisor's descendants. POSIX can find them only by their process group, so each rank
/// leads one, and a process that leaves it is lost to view. A group is named by its negative id.
///
/// The supervisor has a group of its own too. It then outlives a SIGKILL for the group that
/// coll-run was started in, and ends the ranks. Only that group may read the terminal, so if the
/// input is a terminal, rank 0 stays there.
class process_tree {
 public:
  static constexpr bool can_pin = false;

  process_tree() {
    sigset_t background_write{};
    sigemptyset(&background_write);
    sigaddset(&background_write, SIGTTOU);
    ::sigprocmask(SIG_BLOCK, &background_write, nullptr);
    ::setpgid(0, 0);
  }

  /// For a rank to call between fork and exec.
  void enter(int rank, bool /*pins*/) const {
    ::setpgid(0, rank == 0 && ::isatty(STDIN_FILENO) != 0 ? front_group_ : 0);
  }

  /// Whether a terminal's signal has reached a process by itself.
  [[nodiscard]] bool hears_terminal(pid_t process) const {
    return ::getpgid(process) == front_group_;
  }

  /// What a terminal sends goes to the rank's whole group, as it would from the terminal.
  void pass_on(pid_t process, int signal) const {
    ::kill(is_for_group(signal) && groups_.contains(process) ? -process : process, signal);
  }

  void note_start(pid_t rank) {
    if (!hears_terminal(rank)) groups_.insert(rank);
  }

  /// A rank has died of `signal`. Adds to `awaited` what it has left behind that may be acting on
  /// the signal, and passes that on if the rank alone `was_sent` it.
  void adopt(pid_t process, int rank, int signal, bool was_sent,
             std::map<pid_t, int>& awaited) const {
    if (!groups_.contains(process) || is_empty(process)) return;
    awaited[-process] = rank;
    if (was_sent && !is_for_group(signal)) ::kill(-process, signal);
  }

  /// Forgets the groups that have emptied, whose ids may be given out again. Returns whether it has
  /// to be called again soon, since no signal tells of that.
  bool forget_ended(std::map<pid_t, int>& awaited) {
    std::erase_if(groups_,
                  [&](pid_t group) { return !awaited.contains(group) && is_empty(group); });
    std::erase_if(awaited, [&](const auto& each) {
      return each.first < 0 && !groups_.contains(-each.first);
    });
    for (const pid_t group : groups_) {
      if (!awaited.contains(group)) return true;
    }
    return false;
  }

  /// Also removes the socket files of ranks that were killed.
  void kill_all() {
    for (const pid_t group : groups_) ::kill(-group, SIGKILL);
    while (::waitpid(-1, nullptr, 0) > 0) continue;
    // The orphans are for another process to reap, which may be slow about it.
    for (int tries = 0; tries < 2000 && !groups_.empty(); ++tries) {
      if (std::erase_if(groups_, is_empty) == 0)
        coll::detail::sleep_for(std::chrono::milliseconds(1));
    }
    groups_.clear();
    remove_files();
  }

 private:
  static void remove_files() noexcept try {
    coll::detail::remove_socket_files();
  } catch (const std::exception&) {
    return;  // There was no memory. The next job removes them.
  }

  static bool is_for_group(int signal) {
    return signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP || signal == SIGCONT;
  }

  static bool is_empty(pid_t group) { return ::kill(-group, 0) != 0; }

  pid_t front_group_ = ::getpgrp();
  std::set<pid_t> groups_;
};

}  // namespace coll_run
