#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <coll/coll.hpp>

// Runs real jobs for the tests. Catch2's assertions work only on the test's own thread, so ranks
// use expect(), and the test looks at how each of them ended.
namespace test {

enum class ranks_as { threads, processes };

struct setting {
  ranks_as mode = ranks_as::threads;
  /// "shm" or "tcp"; "mixed" (processes only) denies every third rank shared memory and leaves
  /// the choice to the library; "trickle", "placed" and "lazy" (threads only) are users'
  /// transports. With COLL_TEST_UCX set, "tcp" and "mixed" go by UCX's TCP instead; see ucx.hpp.
  std::string transport = "shm";
  /// If set, a rank that is a process calls it before "mixed" denies it anything.
  void (*prepare)() = nullptr;

  [[nodiscard]] std::string name() const;
};

/// Says that the machine lacks something that a test needs. If COLL_TEST_NO_SKIPS is set and not
/// empty this throws, which fails the test; otherwise it prints a warning.
void report_skip(const std::string& reason);

/// qemu-user has no seccomp, so there "mixed" is all TCP. That is reported as a skip.
bool can_mix();

/// Both transports, as threads and as processes.
std::vector<setting> settings();
/// Those, and the unusual ones.
std::vector<setting> all_settings();

struct outcome {
  bool threw = false;
  int signal = 0;     ///< That ended the process.
  coll::errc code{};  ///< If it threw a coll::error.
  std::vector<int> ranks;
  std::string message;
  double seconds = 0;  ///< From the start of the rank's body to its end.

  [[nodiscard]] bool says(std::string_view text) const {
    return message.find(text) != std::string::npos;
  }
};

using outcomes = std::vector<outcome>;
using rank_body = std::function<void(coll::communicator&)>;

outcomes run_job(const setting& how, int ranks, const rank_body& body, coll::options given = {});

/// Ranks as threads, on hosts with these labels: shared memory within each, and TCP between them.
outcomes run_placed(const std::vector<int>& hosts, const rank_body& body,
                    const coll::options& given = {});

/// Forks a process for each index. One that has stopped itself is killed once the rest have ended.
outcomes run_processes(int count, const std::function<void(int)>& body);

/// For a process of one thread. Returns false if it lacks the privilege.
bool enter_own_network();

/// A loopback port that nothing else is given while this lives, and that rank 0 can listen on.
class reserved_port {
 public:
  reserved_port();
  reserved_port(const reserved_port&) = delete;
  reserved_port& operator=(const reserved_port&) = delete;
  ~reserved_port();

  [[nodiscard]] int socket() const { return socket_; }
  [[nodiscard]] std::uint16_t port() const { return port_; }
  [[nodiscard]] std::string root() const { return "127.0.0.1:" + std::to_string(port_); }

 private:
  int socket_;
  std::uint16_t port_;
};

/// Throws std::logic_error unless `condition` holds.
void expect(bool condition, std::string_view what = {},
            std::source_location where = std::source_location::current());

outcome attempt(const std::function<void()>& action);

/// Sleeps, by the driven clock if there is one.
void pause(std::chrono::milliseconds time);

/// Tells the test that this rank's process will continue after it stops, and must be waited for.
void announce_thaw();

/// Ends this rank's process as a success, and destroys nothing.
[[noreturn]] void succeed_abruptly();

/// Whether a line of /proc/self/maps, or what a descriptor leads to, is coll's shared memory.
bool names_segment(std::string_view text);

/// How much of coll's shared memory this process has in use, in its mappings of that size.
std::size_t resident_in_mappings_of(std::size_t bytes);

/// This process's sockets, event descriptors and shared segments, and the library's threads in it.
int count_held();

/// When a rank must have its error, counted from the start of its body.
struct window {
  std::chrono::milliseconds earliest;
  std::chrono::milliseconds latest;
};

/// What "How soon" in docs/errors.md promises. Each takes the time of the event that it is named
/// for, or that of the rank's call if the rank makes it only afterwards.
namespace promised {

/// A mismatch or a lost process, in any circumstances.
constexpr window after_fault(std::chrono::milliseconds at = {}) {
  return {at, at + std::chrono::seconds(1)};
}

/// A death, a departure, an abort or a bad argument, while rank 0 is there to collect it.
constexpr window after_exit(std::chrono::milliseconds at = {}) {
  return {at, at + std::chrono::milliseconds(300)};
}

constexpr window after_silence_timeout(std::chrono::milliseconds at) {
  return {at, at + std::chrono::milliseconds(1200)};
}

/// If every rank answers. A sleeping rank looks at the clock every 20 ms.
constexpr window at_deadline(std::chrono::milliseconds at) {
  return {at, at + std::chrono::milliseconds(100)};
}

/// If a rank does not answer.
constexpr window after_deadline(std::chrono::milliseconds at) {
  return {at, at + std::chrono::milliseconds(800)};
}

}  // namespace promised

/// Catch2 assertions on a job's outcomes.
void require_success(const outcomes& ended);
/// Needs a driven_clock.
void require_ended_in(const outcome& ended, window promise);
/// `promise` is checked on a driven_clock. The machine's clock also counts the machine's load, so
/// on that the error must only come well before the deadline that run_job() sets.
void require_error(const outcome& ended, coll::errc code, const std::vector<int>& culprits,
                   window promise = promised::after_fault());

}  // namespace test
