#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../detail/call_state.hpp"
#include "../detail/machine.hpp"
#include "../detail/mailbox.hpp"
#include "../detail/settings.hpp"
#include "connection.hpp"
#include "control.hpp"
#include "network.hpp"
#include "transport.hpp"

namespace coll::detail {

/// The first frame that a rank sends to rank 0. Its first three fields are the same in every
/// version, so that versions that differ can say so.
struct hello {
  static constexpr std::uint32_t coll_magic = 0x6C6C6F63;  // "coll"

  std::uint32_t magic = coll_magic;
  std::uint32_t version = protocol_version;
  std::string token;
  int rank = 0;
  int size = 0;
  std::string transport;
  std::string process;

  static void fields(auto& self, auto& wire) {
    wire(self.magic, self.version, self.token, self.rank, self.size, self.transport, self.process);
  }
};

/// Every later frame of the start-up is one of these, and then the fields named beside it.
enum class stage : std::uint8_t {
  round,      ///< vector of string: one to rank 0, everyone's from it
  failure,    ///< verdict
  impatient,  ///< The sender's deadline has passed, and it wants to know who is missing.
};

inline std::string describe_process() { return concat("host ", host_name(), ", pid ", ::getpid()); }

/// The start-up, in which every rank talks to rank 0 alone. It runs the io_context on the calling
/// thread. A failure on any rank ends it on all that have arrived, with the same message.
class rendezvous : public net::setup {
 public:
  rendezvous(detail::network& net, const settings& given, const std::atomic<bool>* cancelled)
      : network_(net), settings_(given), cancelled_(cancelled) {}
  rendezvous(const rendezvous&) = delete;
  rendezvous& operator=(const rendezvous&) = delete;
  virtual ~rendezvous() = default;

  [[nodiscard]] int rank() const override { return settings_.rank; }
  [[nodiscard]] int size() const override { return settings_.size; }
  [[nodiscard]] std::size_t shared_bytes() const override { return mailbox::shared_bytes; }
  detail::network& network() override { return network_; }

  /// Returns once all ranks have arrived, with the network's host and secret set.
  virtual void meet() = 0;

  /// The connections that the monitor goes on with, by rank.
  [[nodiscard]] const std::map<int, connection::pointer>& lines() const { return lines_; }

  /// Tells the other ranks, and waits a moment for them to hang up.
  void abandon(const error& cause) {
    for (const auto& [other, line] : lines_) {
      line->receive(
          connection::member_limit, [](std::string_view) {},
          [this, gone = other] { lines_.erase(gone); });
      line->send(encode(stage::failure, verdict::of(cause)));
    }
    const clock::time_point limit = clock::now() + std::chrono::milliseconds(250);
    while (!lines_.empty() && clock::now() < limit) step();
    hang_up();
  }

 protected:
  [[nodiscard]] hello introduction() const {
    return {.token = settings_.token,
            .rank = rank(),
            .size = size(),
            .transport = settings_.transport,
            .process = describe_process()};
  }

  [[nodiscard]] std::string root_text() const {
    const bool bracketed = settings_.root_host.find(':') != std::string::npos;
    return concat(bracketed ? "[" : "", settings_.root_host, bracketed ? "]:" : ":",
                  settings_.root_port);
  }

  [[nodiscard]] seconds elapsed() const { return clock::now() - start_; }
  [[nodiscard]] bool overdue() const { return elapsed() > settings_.connect_timeout; }

  /// Runs one handler at a time, so that none runs after `done`: the next frame may be the
  /// monitor's. `each_turn` may fail the rendezvous.
  void wait_until(const std::function<bool()>& done, const std::function<void()>& each_turn) {
    while (failure_ || !done()) {
      if (cancelled_ != nullptr && *cancelled_) fail({}, "another rank could not start");
      if (!failure_) each_turn();
      if (failure_) throw failure_->as_error();
      step();
    }
  }

  void fail(verdict cause) {
    if (!failure_) failure_ = std::move(cause);
  }

  void fail(std::vector<int> ranks, std::string_view what, errc code = errc::bootstrap) {
    fail({code, std::move(ranks), concat("coll: ", what)});
  }

  /// Reads a peer's frames until the monitor takes over.
  void attend(int other, const connection::pointer& line,
              std::function<void(stage, std::vector<std::string>)> on_frame,
              std::function<void()> on_end) {
    lines_[other] = line;
    line->receive(
        connection::member_limit,
        [this, other, on_frame = std::move(on_frame)](std::string_view frame) {
          wire_reader read(frame);
          stage about{};
          verdict cause;
          std::vector<std::string> texts;
          if (read(about) && about == stage::failure && read(cause)) {
            drop(other);
            fail(std::move(cause));
          } else if (about == stage::impatient || (about == stage::round && read(texts))) {
            on_frame(about, std::move(texts));
          } else {
            fail({other}, concat("rank ", other, " does not speak this protocol"));
          }
        },
        [this, other, on_end = std::move(on_end)] {
          drop(other);
          on_end();
        });
  }

  void drop(int other) {
    if (auto line = lines_.extract(other)) line.mapped()->close();
  }

  detail::network& network_;
  const settings& settings_;

 private:
  void step() { network_.io.run_one_for(std::chrono::milliseconds(20)); }

  void hang_up() {
    while (!lines_.empty()) drop(lines_.begin()->first);
  }

  const std::atomic<bool>* cancelled_;
  clock::time_point start_ = clock::now();
  std::map<int, connection::pointer> lines_;
  std::optional<verdict> failure_;
};

}  // namespace coll::detail
