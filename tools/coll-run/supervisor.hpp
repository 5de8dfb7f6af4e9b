#pragma once

#include <fcntl.h>
#include <poll.h>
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

#include "platform.hpp"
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
  supervisor(const request& job, signal_route& signals) : job_(job), signals_(signals) {}
  supervisor(const supervisor&) = delete;
  supervisor& operator=(const supervisor&) = delete;

  ~supervisor() { kill_descendants(); }

  /// Returns coll-run's exit code.
  int run() {
    // Bound but not listening: nothing else is given the port, and yet rank 0 can take it.
    descriptor port =
        coll::detail::bind_socket(coll::detail::resolve("127.0.0.1", 0).addresses.at(0));
    set_variable("COLL_ROOT", coll::detail::address::of(port.get()).text());
    // On macOS rank 0 could not, and a rank that came early would get no answer for a second.
    if (coll::detail::has_bsd_sockets) port = {};
    if (job_.pin && !process_tree::can_pin) say("--pin has no effect on this system");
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
    const pid_t child = checked(::fork(), "fork");
    if (child == 0) {
      tree_.enter(rank, job_.pin);
      for (const auto& [stream, file] : redirects) ::dup2(file.get(), stream);
      signals_.restore();
      ::execvp(job_.command[0], job_.command);
      const int failure = errno;
      std::ignore = ::write(reporter.get(), &failure, sizeof failure);
      ::_exit(127);
    }
    ranks_[child] = rank;
    reporter = {};
    int failure = 0;
    if (::read(report.get(), &failure, sizeof failure) <= 0) failure = 0;
    tree_.note_start(child);
    return failure;
  }

  void turn() {
    bool is_timed = tree_.forget_ended(ranks_) || escalation_ || interrupted_;
    for (relay& each : relays_) is_timed |= each.show_unfinished();
    std::vector<pollfd> watched;
    watched.reserve(relays_.size() + 4);
    for (const relay& each : relays_) watched.push_back({each.source(), POLLIN, 0});
    for (const sink& each : sinks_) watched.push_back({each.pending(), POLLOUT, 0});
    if (!ranks_.empty() || has_output()) signals_.await(watched, is_timed ? 50 : -1);
    for (std::size_t i = 0; i < relays_.size(); ++i) {
      if (watched[i].revents != 0) relays_[i].pump();
    }
    for (sink& each : sinks_) each.flush();
    while (const std::optional<received_signal> signal = signals_.take()) handle(*signal);
    if (escalation_ && clock::now() >= *escalation_) {
      last_sent_ = std::exchange(next_signal_, SIGKILL);
      signal_ranks(last_sent_);
      escalation_ = clock::now() + job_.grace.value_or(report_time);
    }
  }

  void handle(const received_signal& signal) {
    // Whoever signals this process directly signals the ranks too, as a batch system does.
    const auto [number, child, is_passed_on, is_from_terminal] = signal;
    if (number == SIGCHLD) return reap(child);
    if (number == SIGPIPE) return;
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
      // A terminal's signal has reached the ranks in coll-run's process group already.
      if (is_from_terminal ? !tree_.hears_terminal(pid) : is_passed_on) tree_.pass_on(pid, number);
      // A rank that is stopped would never act on it.
      if (ends_job(number)) tree_.pass_on(pid, SIGCONT);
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
    if (first > 0 && ::waitpid(first, &status, WNOHANG) > 0) ended(first, status);
    for (pid_t next = 0; (next = ::waitpid(-1, &status, WNOHANG)) > 0;) ended(next, status);
  }

  void ended(pid_t child, int status) {
    const auto rank = ranks_.extract(child);
    const bool is_ending = interrupted_ || !job_.keep_going;
    // A rank may be a script, which dies of a signal at once, around a program that handles it.
    if (rank && is_ending && WIFSIGNALED(status) && ends_job(WTERMSIG(status)))
      tree_.adopt(child, rank.mapped(), WTERMSIG(status), last_sent_ == WTERMSIG(status), ranks_);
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
    escalation_ = clock::now() + report_time;
  }

  void signal_ranks(int number) const {
    for (const auto& [pid, rank] : ranks_) ::kill(pid, number);
  }

  void kill_descendants() {
    signal_ranks(SIGKILL);
    tree_.kill_all();
  }

  request job_;
  signal_route& signals_;
  process_tree tree_;
  std::map<pid_t, int> ranks_;  ///< What is still awaited, by the id that `kill` takes.
  std::array<sink, 2> sinks_{sink(STDOUT_FILENO), sink(STDERR_FILENO)};
  std::vector<relay> relays_;
  std::optional<clock::time_point> interrupted_;
  int last_sent_ = 0;  ///< Of the signals that end a job, by this process to all ranks.
  std::optional<int> outcome_;
  std::optional<clock::time_point> escalation_;
  int next_signal_ = SIGTERM;
};

}  // namespace coll_run
