#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <detail/machine.hpp>
#include <net/address.hpp>
#include <net/posix.hpp>

#include "relay.hpp"

namespace coll_run {

using coll::detail::checked;
using coll::detail::concat;
using coll::detail::descriptor;

struct request {
  int ranks = 0;
  bool prefix = false;
  bool pin = false;
  bool keep_going = false;
  char** command = nullptr;
};

/// What the supervisor gets when the process that the user started has died.
inline constexpr int orphaned_signal = SIGALRM;

/// The signals that both of coll-run's processes block and read.
inline sigset_t watched_signals() {
  sigset_t set{};
  ::sigemptyset(&set);
  for (const int each :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD, SIGPIPE, orphaned_signal}) {
    struct sigaction current{};
    ::sigaction(each, nullptr, &current);
    const bool under_nohup = each == SIGHUP && current.sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaddset(&set, each);
  }
  return set;
}

/// As a shell reports it.
inline int exit_code(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/// Starts the ranks and outlives them and all their descendants.
class supervisor {
 public:
  /// `rank_mask` is the signal mask that the ranks start with.
  supervisor(const request& job, const sigset_t& rank_mask) : job_(job), rank_mask_(rank_mask) {
    checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    const sigset_t watched = watched_signals();
    signals_ =
        descriptor(checked(::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  }
  supervisor(const supervisor&) = delete;
  supervisor& operator=(const supervisor&) = delete;

  ~supervisor() { kill_descendants(); }

  /// Returns coll-run's exit code.
  int run() {
    // Bound but not listening: nothing else is given the port, and yet rank 0 can take it.
    const descriptor port =
        coll::detail::bind_socket(coll::detail::resolve("127.0.0.1", 0).addresses.at(0));
    set_variable("COLL_ROOT", coll::detail::address::of(port.get()).text());
    set_variable("COLL_SIZE", std::to_string(job_.ranks));
    set_variable("COLL_TOKEN", coll::detail::random_token());
    for (int rank = 0; rank < job_.ranks && !outcome_; ++rank) {
      if (const int failure = start(rank); failure != 0) {
        say(concat("cannot run \"", job_.command[0], "\": ", std::strerror(failure)));
        conclude(failure == ENOENT ? 127 : 126);
        signal_ranks(SIGKILL);
      }
    }
    while (!ranks_.empty()) turn();
    kill_descendants();
    for (relay& each : relays_) {
      while (each.pump()) continue;
    }
    do {
      turn();
    } while (has_output() && !interrupted_);
    return outcome_.value_or(0);
  }

 private:
  using clock = std::chrono::steady_clock;

  /// After a failure the other ranks get this long to report it, and as long again after SIGTERM.
  static constexpr std::chrono::seconds grace{2};

  static void set_variable(const char* name, const std::string& value) {
    checked(::setenv(name, value.c_str(), 1), "setenv");
  }

  static std::array<descriptor, 2> make_pipe() {
    std::array<int, 2> ends{};
    checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
    return {descriptor(ends[0]), descriptor(ends[1])};
  }

  /// Returns exec's errno, or 0.
  int start(int rank) {
    set_variable("COLL_RANK", std::to_string(rank));
    std::map<int, descriptor> redirects;
    if (rank != 0) {
      redirects[STDIN_FILENO] =
          descriptor(checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open"));
    }
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (!job_.prefix) break;
      auto [source, inlet] = make_pipe();
      checked(::fcntl(source.get(), F_SETFL, O_NONBLOCK), "fcntl");
      relays_.emplace_back(std::move(source), sinks_[stream == STDERR_FILENO ? 1 : 0],
                           concat("[", rank, "] "));
      redirects[stream] = std::move(inlet);
    }

    auto [report, reporter] = make_pipe();
    const pid_t parent = ::getpid();
    const pid_t child = checked(::fork(), "fork");
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (::getppid() != parent) ::_exit(1);
      for (const auto& [stream, file] : redirects) ::dup2(file.get(), stream);
      if (job_.pin) pin(rank);
      ::sigprocmask(SIG_SETMASK, &rank_mask_, nullptr);
      ::execvp(job_.command[0], job_.command);
      const int failure = errno;
      std::ignore = ::write(reporter.get(), &failure, sizeof failure);
      ::_exit(127);
    }
    ranks_[child] = rank;
    reporter = {};
    int failure = 0;
    return ::read(report.get(), &failure, sizeof failure) > 0 ? failure : 0;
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

  void turn() {
    std::vector<pollfd> watched;
    watched.reserve(relays_.size() + 3);
    for (const relay& each : relays_) watched.push_back({each.source(), POLLIN, 0});
    for (const sink& each : sinks_) watched.push_back({each.pending(), POLLOUT, 0});
    watched.push_back({signals_.get(), POLLIN, 0});
    if (!ranks_.empty() || has_output())
      ::poll(watched.data(), watched.size(), escalation_ ? 50 : -1);
    for (std::size_t i = 0; i < relays_.size(); ++i) {
      if (watched[i].revents != 0) relays_[i].pump();
    }
    for (sink& each : sinks_) each.flush();
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) handle(signal);
    if (escalation_ && clock::now() >= *escalation_) {
      signal_ranks(next_signal_);
      next_signal_ = SIGKILL;
      escalation_ = clock::now() + grace;
    }
  }

  void handle(const signalfd_siginfo& signal) {
    const int number = static_cast<int>(signal.ssi_signo);
    if (number == SIGCHLD) return reap(static_cast<pid_t>(signal.ssi_pid));
    if (number == SIGPIPE) return;
    interrupted_ |= number != SIGUSR1 && number != SIGUSR2;
    if (number == orphaned_signal) return signal_ranks(SIGKILL);
    for (const auto& [pid, rank] : ranks_) {
      // A terminal's signal has reached the ranks in this process group already.
      const bool pass_on = signal.ssi_code == SI_KERNEL
                               ? ::getpgid(pid) != ::getpgrp()
                               : static_cast<pid_t>(signal.ssi_pid) == ::getppid();
      if (pass_on) ::kill(pid, number);
    }
    if (interrupted_) conclude(128 + number);
  }

  void say(const std::string& text) { sinks_[1].write(concat("coll-run: ", text, "\n")); }

  [[nodiscard]] bool has_output() const {
    return sinks_[0].pending() >= 0 || sinks_[1].pending() >= 0;
  }

  /// Signals merge, and the one that is kept names the child that ended first.
  void reap(pid_t first) {
    int status = 0;
    if (::waitpid(first, &status, WNOHANG) > 0) ended(first, status);
    for (pid_t next = 0; (next = ::waitpid(-1, &status, WNOHANG)) > 0;) ended(next, status);
  }

  void ended(pid_t child, int status) {
    const auto rank = ranks_.extract(child);
    if (!rank || status == 0 || outcome_) return;
    for (relay& each : relays_) each.pump();
    say(concat("rank ", rank.mapped(), " (pid ", child, ") ",
               WIFEXITED(status) ? concat("exited with status ", WEXITSTATUS(status))
                                 : concat("was killed by signal ", WTERMSIG(status), " (",
                                          ::strsignal(WTERMSIG(status)), ")")));
    if (!job_.keep_going || ranks_.empty()) conclude(exit_code(status));
  }

  void conclude(int code) {
    if (outcome_) return;
    outcome_ = code;
    escalation_ = clock::now() + grace;
  }

  void signal_ranks(int number) const {
    for (const auto& [pid, rank] : ranks_) ::kill(pid, number);
  }

  /// Whatever the ranks started becomes this process's child when its parent dies.
  void kill_descendants() const {
    signal_ranks(SIGKILL);
    while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
      const std::vector<pid_t> left = children();
      if (left.empty()) return;
      for (const pid_t child : left) ::kill(child, SIGKILL);
      for (const pid_t child : left) ::waitpid(child, nullptr, 0);
    }
  }

  static std::vector<pid_t> children() {
    std::vector<pid_t> found;
    const std::string mark = concat("\nPPid:\t", ::getpid(), "\n");
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
      const auto pid = coll::detail::parse_integer<pid_t>(entry.path().filename().native());
      if (pid && coll::detail::read_small_file(entry.path() / "status").find(mark) != mark.npos) {
        found.push_back(*pid);
      }
    }
    return found;
  }

  request job_;
  sigset_t rank_mask_;
  descriptor signals_;
  std::map<pid_t, int> ranks_;
  std::array<sink, 2> sinks_{sink(STDOUT_FILENO), sink(STDERR_FILENO)};
  std::vector<relay> relays_;
  bool interrupted_ = false;
  std::optional<int> outcome_;
  std::optional<clock::time_point> escalation_;
  int next_signal_ = SIGTERM;
};

}  // namespace coll_run
