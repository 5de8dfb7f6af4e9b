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
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <detail/os/descriptor.hpp>
#include <detail/os/process.hpp>
#include <detail/os/socket.hpp>
#include <detail/os/socket_address.hpp>

#include "children.hpp"
#include "relay.hpp"
#include "signals.hpp"

namespace coll_run {

using coll::detail::concat;

struct request {
  int ranks = 0;
  bool prefix = false;
  bool pin = false;
  bool keep_going = false;
  std::optional<clock::duration> grace;  ///< From a signal that ends the job until SIGKILL.
  char** command = nullptr;
};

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
      each.finish();
    }
    // After a signal, a reader that has stalled must not keep the job alive.
    const clock::time_point ended = clock::now();
    while (has_output() && (!interrupted_ || clock::now() - ended < report_time)) turn();
    for (const sink& each : sinks_) {
      if (each.failure() == 0 || each.failure() == EPIPE) continue;
      std::fprintf(stderr, "coll-run: the ranks' output was lost: %s\n",
                   std::strerror(each.failure()));
      return outcome_.value_or(1);
    }
    return outcome_.value_or(0);
  }

 private:
  /// After a failure the other ranks get this long to report it, and as long again after SIGTERM.
  static constexpr std::chrono::seconds report_time{2};
  /// `timeout` signals its child and then its whole group. That is one request, and not two.
  static constexpr std::chrono::milliseconds echo_time{100};

  static void set_variable(const char* name, const std::string& value) {
    checked(::setenv(name, value.c_str(), 1), "setenv");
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
      sink& to = sinks_[stream == STDERR_FILENO ? 1 : 0];
      auto [source, inlet] = to.make_channel();
      relays_.emplace_back(std::move(source), to, concat("[", rank, "] "));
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
    bool is_timed = escalation_ || interrupted_;
    for (relay& each : relays_) is_timed |= each.show_unfinished();
    std::vector<pollfd> watched;
    watched.reserve(relays_.size() + 3);
    for (const relay& each : relays_) watched.push_back({each.source(), POLLIN, 0});
    for (const sink& each : sinks_) watched.push_back({each.pending(), POLLOUT, 0});
    watched.push_back({signals_.get(), POLLIN, 0});
    if (!ranks_.empty() || has_output()) ::poll(watched.data(), watched.size(), is_timed ? 50 : -1);
    for (std::size_t i = 0; i < relays_.size(); ++i) {
      if (watched[i].revents != 0) relays_[i].pump();
    }
    for (sink& each : sinks_) each.flush();
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) handle(signal);
    if (escalation_ && clock::now() >= *escalation_) {
      last_sent_ = std::exchange(next_signal_, SIGKILL);
      signal_ranks(last_sent_);
      escalation_ = clock::now() + job_.grace.value_or(report_time);
    }
  }

  void handle(const signalfd_siginfo& signal) {
    // Whoever signals this process directly signals the ranks too, as a batch system does.
    const bool is_passed_on = static_cast<int>(signal.ssi_signo) == carrier_signal();
    const int number = is_passed_on ? signal.ssi_int : static_cast<int>(signal.ssi_signo);
    if (number == SIGCHLD) return reap(static_cast<pid_t>(signal.ssi_pid));
    if (number == SIGPIPE) return;
    const bool is_from_terminal = signal.ssi_code == SI_KERNEL;
    if (number == orphaned_signal) {
      interrupted_ = clock::now();
      return signal_ranks(SIGKILL);
    }
    if (ends_job(number) && interrupted_) {
      // A terminal that closes sends more than one hang-up.
      const bool is_repeat = number != SIGHUP && (is_from_terminal || is_passed_on) &&
                             clock::now() - *interrupted_ > echo_time;
      if (is_repeat) return signal_ranks(SIGKILL);
    } else if (ends_job(number)) {
      interrupt(number);
    }
    if (is_passed_on && ends_job(number) && std::exchange(last_sent_, number) == number) return;
    for (const auto& [pid, rank] : ranks_) {
      // A terminal's signal has reached the ranks in this process group already.
      if (is_from_terminal ? ::getpgid(pid) != ::getpgrp() : is_passed_on) ::kill(pid, number);
      if (ends_job(number)) ::kill(pid, SIGCONT);  // A rank that is stopped would never act on it.
    }
  }

  /// The ranks may be saving their state, so from now on none is ended because another has.
  void interrupt(int signal) {
    interrupted_ = clock::now();
    outcome_ = outcome_.value_or(128 + signal);
    next_signal_ = SIGKILL;
    escalation_ = job_.grace ? std::optional(clock::now() + *job_.grace) : std::nullopt;
  }

  void say(const std::string& text) { sinks_[1].write("coll-run: ", text + "\n"); }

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
    const bool is_ending = interrupted_ || !job_.keep_going;
    if (rank && is_ending && WIFSIGNALED(status) && ends_job(WTERMSIG(status)))
      adopt_orphans(rank.mapped(), WTERMSIG(status));
    if (!rank || status == 0 || outcome_) return;
    for (relay& each : relays_) each.pump();
    say(concat("rank ", rank.mapped(), " (pid ", child, ") ",
               WIFEXITED(status) ? concat("exited with status ", WEXITSTATUS(status))
                                 : concat("was killed by signal ", WTERMSIG(status), " (",
                                          ::strsignal(WTERMSIG(status)), ")")));
    if (!job_.keep_going || ranks_.empty()) conclude(exit_code(status));
  }

  /// A rank may be a script, which dies of a signal at once, around a program that handles it.
  void adopt_orphans(int rank, int signal) {
    for (const pid_t child : children()) {
      if (ranks_.contains(child) || ::getpgid(child) != ::getpgrp() || ignores(child, signal))
        continue;
      ranks_[child] = rank;
      if (last_sent_ == signal) ::kill(child, signal);
    }
  }

  void conclude(int code) {
    if (outcome_) return;
    outcome_ = code;
    escalation_ = clock::now() + report_time;
  }

  void signal_ranks(int number) const {
    for (const auto& [pid, rank] : ranks_) ::kill(pid, number);
  }

  void kill_descendants() const {
    signal_ranks(SIGKILL);
    kill_children();
  }

  request job_;
  sigset_t rank_mask_;
  descriptor signals_;
  std::map<pid_t, int> ranks_;
  std::array<sink, 2> sinks_{sink(STDOUT_FILENO), sink(STDERR_FILENO)};
  std::vector<relay> relays_;
  std::optional<clock::time_point> interrupted_;
  int last_sent_ = 0;  ///< Of the signals that end a job, by this process to all ranks.
  std::optional<int> outcome_;
  std::optional<clock::time_point> escalation_;
  int next_signal_ = SIGTERM;
};

}  // namespace coll_run
