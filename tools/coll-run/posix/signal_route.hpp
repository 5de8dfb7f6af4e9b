#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "../relay.hpp"
#include "../signals.hpp"

namespace coll_run {

/// Brings signals to the supervisor: its own, and those of the process that the user started, which
/// is called the front. Make it before the fork that parts the two.
///
/// In each process a handler writes the signals to a pipe, and runs only while the process waits.
/// The front sends its own through a second pipe, whose end tells the supervisor of its death.
class signal_route {
 public:
  signal_route() {
    ::sigprocmask(SIG_BLOCK, &watched_, &inherited_);
    struct sigaction action{};
    action.sa_sigaction = note;
    action.sa_mask = watched_;
    action.sa_flags = SA_SIGINFO;
    for (int number = 1; number < NSIG; ++number) {
      if (sigismember(&watched_, number) == 1) ::sigaction(number, &action, &actions_[number]);
    }
    open_own_pipe();
  }

  /// For the front: waits for a signal, passes it on if need be, and returns it; or else 0.
  [[nodiscard]] int pass_on_next(pid_t /*supervisor*/) const {
    std::vector<pollfd> watched{{own_[0].get(), POLLIN, 0}};
    poll_with_signals(watched, -1);
    received_signal signal;
    if (::read(own_[0].get(), &signal, sizeof signal) <= 0 || signal.number == SIGCHLD) return 0;
    // POSIX does not say who sent it, so in the foreground a key is taken to have.
    signal.is_from_terminal =
        (signal.number == SIGINT || signal.number == SIGQUIT || signal.number == SIGTSTP) &&
        ::tcgetpgrp(STDIN_FILENO) == ::getpgrp();
    signal.is_passed_on = !signal.is_from_terminal;
    std::ignore = ::write(from_front_[1].get(), &signal, sizeof signal);
    return signal.number;
  }

  /// For the supervisor, first of all. If the front has died already, take() says so.
  bool enter_supervisor() {
    from_front_[1] = {};
    open_own_pipe();
    return true;
  }

  /// Like poll, but it also returns when there is a signal to take.
  void await(std::vector<pollfd>& watched, int milliseconds) const {
    watched.push_back({own_[0].get(), POLLIN, 0});
    watched.push_back({from_front_[0].get(), POLLIN, 0});
    poll_with_signals(watched, milliseconds);
  }

  [[nodiscard]] std::optional<received_signal> take() {
    received_signal signal;
    if (::read(own_[0].get(), &signal, sizeof signal) > 0) return signal;
    const ssize_t got = from_front_[0] ? ::read(from_front_[0].get(), &signal, sizeof signal) : -1;
    if (got != 0) return got > 0 ? std::optional(signal) : std::nullopt;
    from_front_[0] = {};
    return received_signal{.number = orphaned_signal};
  }

  /// For a rank, between fork and exec: its signals become as coll-run found them.
  void restore() const {
    for (const auto& [number, action] : actions_) ::sigaction(number, &action, nullptr);
    ::sigprocmask(SIG_SETMASK, &inherited_, nullptr);
  }

 private:
  static channel make_unblocking_pipe() {
    channel ends = make_pipe();
    for (const descriptor& end : ends) checked(::fcntl(end.get(), F_SETFL, O_NONBLOCK), "fcntl");
    return ends;
  }

  static void note(int number, siginfo_t* about, void* /*context*/) {
    const int before = errno;
    const received_signal signal{.number = number, .child = about->si_pid};
    std::ignore = ::write(notes, &signal, sizeof signal);
    errno = before;
  }

  void open_own_pipe() {
    own_ = make_unblocking_pipe();
    notes = own_[1].get();
  }

  void poll_with_signals(std::vector<pollfd>& watched, int milliseconds) const {
    ::sigprocmask(SIG_UNBLOCK, &watched_, nullptr);
    ::poll(watched.data(), static_cast<nfds_t>(watched.size()), milliseconds);
    ::sigprocmask(SIG_BLOCK, &watched_, nullptr);
  }

  static inline volatile std::sig_atomic_t notes = -1;  ///< Where the handler writes.

  sigset_t watched_ = watched_signals();
  sigset_t inherited_{};
  std::map<int, struct sigaction> actions_;
  channel own_;
  channel from_front_ = make_unblocking_pipe();
};

}  // namespace coll_run
