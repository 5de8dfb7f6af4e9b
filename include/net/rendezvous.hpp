#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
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
#include "handshake.hpp"
#include "interfaces.hpp"
#include "network.hpp"
#include "transport.hpp"
#include "venue.hpp"

namespace coll::detail {

inline std::string describe_process() { return concat("host ", host_name(), ", pid ", ::getpid()); }

/// The start-up. In each round every rank sends rank 0 a text, and all the texts come back down a
/// tree, so no rank's work grows faster than the job. It runs the io_context on the calling
/// thread. A failure on any rank ends it on all that have arrived, with the same message.
class rendezvous : public net::setup {
 public:
  rendezvous(detail::network& net, const settings& given, const venue& place,
             const std::atomic<bool>* cancelled)
      : network_(net), settings_(given), venue_(place), cancelled_(cancelled) {}
  rendezvous(const rendezvous&) = delete;
  rendezvous& operator=(const rendezvous&) = delete;
  virtual ~rendezvous() = default;

  [[nodiscard]] int rank() const override { return settings_.rank; }
  [[nodiscard]] int size() const override { return settings_.size; }
  [[nodiscard]] std::size_t shared_bytes() const override { return mailbox::shared_bytes; }
  detail::network& network() override { return network_; }

  /// Returns once all ranks have arrived, with the network's host and secret set.
  virtual void meet() = 0;

  /// A last, empty round, straight from rank 0: the next frame on a line is the monitor's.
  virtual void part() = 0;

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
  static constexpr int fan_out = 32;
  static int parent_of(int rank) { return (rank - 1) / fan_out; }

  [[nodiscard]] hello introduction() const {
    return {.token = venue_.token,
            .rank = rank(),
            .size = size(),
            .transport = settings_.transport,
            .process = describe_process(),
            .nonce = random_token(),
            .families = own_families(),
            .tuning = settings_.tuning ? settings_.tuning->label() : "none"};
  }

  /// Settles where this rank listens. `reached` is an address by which it has talked to another
  /// host.
  void choose_host(bool all_local, const address& reached, unsigned families, std::string reason) {
    const interface_filter& filter = settings_.interfaces;
    if (all_local) {
      if (filter.is_own && !filter.excludes) admitted_interfaces(filter, rank());
      network_.host_reason = "all ranks are on one host";
      return;
    }
    const address proved = network_.host = in_common_family(reached, families);
    network_.host_reason = proved.family() == reached.family()
                               ? std::move(reason)
                               : "some ranks lack its other family of addresses";
    if (filter.names.empty()) return;
    const std::vector<interface_address> admitted = admitted_interfaces(filter, rank());
    const interface_address& best =
        *std::ranges::max_element(admitted, {}, [&](const interface_address& each) {
          return each.where.is_loopback() ? -1
                                          : (each.where.bytes() == proved.bytes()) +
                                                (each.where.family() == proved.family());
        });
    if (best.where.is_loopback()) {
      throw error(errc::bootstrap, {rank()},
                  concat("coll: on rank ", rank(), ", only loopback matches ", filter.source,
                         ", but the ranks are on several hosts"));
    }
    network_.host = best.where;
    network_.host_reason = concat(best.name, " matches ", filter.source);
  }

  /// True once, when the start-up has taken long enough for someone to wonder.
  bool should_warn() {
    return settings_.log != log_level::error && elapsed() > std::chrono::seconds(20) &&
           !std::exchange(warned_, true);
  }

  static void warn(const std::string& what) {
    std::fprintf(stderr, "coll: warning: %s\n", what.c_str());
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
              std::function<void(stage_frame&)> on_frame, std::function<void()> on_end) {
    lines_[other] = line;
    line->receive(
        connection::member_limit,
        [this, other, on_frame = std::move(on_frame)](std::string_view frame) {
          std::optional<stage_frame> heard = stage_frame::parse(frame);
          if (!heard) return fail({other}, concat("rank ", other, " does not speak this protocol"));
          if (heard->about != stage::failure) return on_frame(*heard);
          drop(other);
          fail(std::move(heard->cause));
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
  const venue& venue_;

 private:
  void step() { network_.io.run_one_for(std::chrono::milliseconds(20)); }

  void hang_up() {
    while (!lines_.empty()) drop(lines_.begin()->first);
  }

  const std::atomic<bool>* cancelled_;
  clock::time_point start_ = clock::now();
  std::map<int, connection::pointer> lines_;
  std::optional<verdict> failure_;
  bool warned_ = false;
};

}  // namespace coll::detail
