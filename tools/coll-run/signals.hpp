#pragma once

#include <sys/wait.h>

#include <csignal>

namespace coll_run {

/// What the supervisor gets when the process that the user started has died.
inline constexpr int orphaned_signal = SIGALRM;

/// A signal as the supervisor learns of it.
struct received_signal {
  int number = 0;
  pid_t child = 0;                ///< For SIGCHLD, the one that ended.
  bool is_passed_on = false;      ///< It was sent to the process that the user started.
  bool is_from_terminal = false;  ///< It has reached that process's whole group.
};

inline bool ends_job(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

/// The signals that both of coll-run's processes block and read.
inline sigset_t watched_signals() {
  sigset_t set{};
  sigemptyset(&set);
  for (const int each : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGTSTP,
                         SIGCONT, SIGCHLD, SIGPIPE, orphaned_signal}) {
    struct sigaction current{};
    ::sigaction(each, nullptr, &current);
    // As under nohup.
    const bool stays_ignored = (each == SIGHUP || each == SIGTSTP) && current.sa_handler == SIG_IGN;
    if (!stays_ignored) sigaddset(&set, each);
  }
  return set;
}

/// Has a blocked signal do to this process what it does by default, for the shell to see.
inline void take_default_action(int signal) {
  sigset_t only{};
  sigaddset(&only, signal);
  struct sigaction before{};
  ::sigaction(signal, nullptr, &before);
  std::signal(signal, SIG_DFL);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  ::sigprocmask(SIG_BLOCK, &only, nullptr);
  ::sigaction(signal, &before, nullptr);
}

/// As a shell reports it.
inline int exit_code(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace coll_run
