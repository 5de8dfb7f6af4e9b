#pragma once

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <vector>

#include <detail/os/descriptor.hpp>

#include "../signals.hpp"

namespace coll_run {

/// Brings signals to the supervisor: its own, and those of the process that the user started, which
/// is called the front. Make it before the fork that parts the two.
class signal_route {
 public:
  signal_route() {
    ::sigaddset(&watched_, carrier_signal());
    ::sigprocmask(SIG_BLOCK, &watched_, &inherited_);
  }

  /// For the front: waits for a signal, passes it on if need be, and returns it; or else 0.
  [[nodiscard]] int pass_on_next(pid_t supervisor) const {
    siginfo_t signal{};
    if (::sigwaitinfo(&watched_, &signal) < 0 || signal.si_signo == SIGCHLD) return 0;
    // Keys reach the whole foreground group; a hang-up may reach only the session's leader.
    if (signal.si_code != SI_KERNEL || signal.si_signo == SIGHUP)
      ::sigqueue(supervisor, carrier_signal(), {.sival_int = signal.si_signo});
    return signal.si_signo;
  }

  /// For the supervisor, first of all. Returns whether the front still lives.
  bool enter_supervisor() {
    ::prctl(PR_SET_PDEATHSIG, orphaned_signal);
    signals_ = coll::detail::descriptor(
        coll::detail::checked(::signalfd(-1, &watched_, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
    return ::getppid() == front_;
  }

  /// Like poll, but it also returns when there is a signal to take.
  void await(std::vector<pollfd>& watched, int milliseconds) const {
    watched.push_back({signals_.get(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), milliseconds);
  }

  [[nodiscard]] std::optional<received_signal> take() const {
    signalfd_siginfo signal{};
    if (::read(signals_.get(), &signal, sizeof signal) <= 0) return std::nullopt;
    const bool is_passed_on = static_cast<int>(signal.ssi_signo) == carrier_signal();
    return received_signal{is_passed_on ? signal.ssi_int : static_cast<int>(signal.ssi_signo),
                           static_cast<pid_t>(signal.ssi_pid), is_passed_on,
                           signal.ssi_code == SI_KERNEL};
  }

  /// For a rank, between fork and exec: its signals become as coll-run found them.
  void restore() const { ::sigprocmask(SIG_SETMASK, &inherited_, nullptr); }

 private:
  /// Carries the number of a signal from the front to the supervisor. Unlike the signal itself, it
  /// cannot merge with one that the supervisor has been sent directly.
  static int carrier_signal() { return SIGRTMIN; }

  pid_t front_ = ::getpid();
  sigset_t watched_ = watched_signals();
  sigset_t inherited_{};
  coll::detail::descriptor signals_;
};

}  // namespace coll_run
