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

#include <coll/collectives.hpp>
#include <coll/options.hpp>

// Runs real jobs for the tests. Catch2's assertions work only on the test's own thread, so ranks
// use expect(), and the test looks at how each of them ended.
namespace test {

enum class ranks_as { threads, processes };

struct setting {
  ranks_as mode = ranks_as::threads;
  /// "shm" or "tcp"; "mixed" (processes only) denies every third rank shared memory and leaves
  /// the choice to the library; "trickle" (threads only) is a user's transport.
  std::string transport = "shm";

  [[nodiscard]] std::string name() const;
};

/// qemu-user has no seccomp, so there "mixed" is all TCP.
bool can_mix();

/// Both transports, as threads and as processes.
std::vector<setting> settings();
/// Those, and the two unusual ones.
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

/// Forks a process for each index. One that has stopped itself is killed once the rest have ended.
outcomes run_processes(int count, const std::function<void(int)>& body);

/// These spare test files the cost of compiling <coll/connect.hpp>.
coll::communicator connect(const coll::options& given = {});
using gatherer = std::function<void(std::span<const std::byte>, std::span<std::byte>)>;
coll::communicator connect_through(int rank, int size, const gatherer& through,
                                   const coll::options& given = {});
void run(int ranks, const rank_body& body, const coll::options& given = {});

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

void pause(std::chrono::milliseconds time);

/// Stops this rank's whole process for a while, as SIGSTOP and SIGCONT would.
void freeze(std::chrono::milliseconds time);

/// Ends this rank's process as a success, and destroys nothing.
[[noreturn]] void succeed_abruptly();

/// This process's sockets, event descriptors and shared segments, and the library's threads in it.
int count_held();

/// Catch2 assertions on a job's outcomes.
void require_success(const outcomes& ended);
void require_error(const outcome& ended, coll::errc code, const std::vector<int>& culprits);

}  // namespace test
