#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../detail/channel/shm_queue.hpp"
#include "../../detail/config/settings.hpp"
#include "../../detail/os/machine.hpp"
#include "../socket/connection.hpp"
#include "../socket/interfaces.hpp"
#include "../socket/network.hpp"
#include "../transport.hpp"
#include "handshake.hpp"
#include "root_endpoint.hpp"

namespace coll::detail {

/// The start-up, as far as rank 0 and the other ranks have it in common.
///
/// In each round every rank sends rank 0 a text, and all the texts come back down a tree, so no
/// rank's work grows faster than the job. It runs the event loop on the calling thread. A failure
/// on any rank ends it on all that have arrived, with the same message.
template <class = void>
class rendezvous : public net::setup, immovable {
 public:
  /// `cancelled` may be null. If it becomes true, the start-up fails.
  rendezvous(detail::network& net, const settings& given, root_endpoint& root,
             const std::atomic<bool>* cancelled)
      : network_(net), settings_(given), root_(root), cancelled_(cancelled) {}
  virtual ~rendezvous() = default;

  [[nodiscard]] int rank() const final { return settings_.rank; }
  [[nodiscard]] int size() const final { return settings_.size; }
  [[nodiscard]] std::size_t shared_bytes() const final { return shm_queue::shared_bytes; }
  detail::network& network() final { return network_; }

  /// Returns once all ranks have arrived, with the network's host and secret set.
  virtual void meet() = 0;

  /// A last, empty round, straight from rank 0. Afterwards only connections() are left in the event
  /// loop, and the next frame on each is the monitor's.
  virtual void finish() = 0;

  /// By rank: on rank 0 to all others, and elsewhere to rank 0.
  [[nodiscard]] const int_map<int, connection_ptr>& connections() const { return connections_; }

  /// Tells the other ranks, and waits a moment for them to close their connections.
  void abandon(const error& cause) {
    for (const auto& [other, socket] : connections_)
      socket->receive(longest_frame, nullptr, [this, gone = other] { connections_.erase(gone); });
    send_to_all(encode(stage::failure, diagnosis::of(cause)));
    const clock::time_point limit = clock::now() + std::chrono::milliseconds(250);
    while (!connections_.empty() && clock::now() < limit) step();
    while (!connections_.empty()) drop(connections_.front().key);
  }

 protected:
  static constexpr int fan_out = 32;
  static int parent_of(int rank) { return (rank - 1) / fan_out; }

  /// A frame of a round with one text.
  static std::string round_of(const std::string& text) {
    return encode(stage::round, std::vector<std::string>(1, text));
  }

  [[nodiscard]] hello make_hello() const {
    return {.token = root_.token,
            .rank = rank(),
            .size = size(),
            .transport = settings_.transport,
            .process = describe_process(),
            .nonce = random_token(),
            .families = own_families(),
            .tuning = settings_.tuning ? settings_.tuning->label() : "none"};
  }

  /// Settles the address at which this rank listens. `reached` is one by which it has talked to
  /// another host, and `families` are those that every rank has.
  void choose_host(bool all_local, const address& reached, unsigned families, const char* reason) {
    const interface_filter& filter = settings_.interfaces;
    if (all_local) {
      if (filter.is_own && !filter.excludes) admitted_interfaces(filter, rank());
      network_.host_reason = "all ranks are on one host";
      return;
    }
    const address proved = network_.host = in_common_family(reached, families);
    network_.host_reason = proved.family() == reached.family()
                               ? reason
                               : "some ranks lack its other family of addresses";
    if (filter.names.empty()) return;
    int best = -1;
    for (const auto& [index, each] : admitted_interfaces(filter, rank())) {
      const int score = (each.where == proved) + (each.where.family() == proved.family());
      if (each.where.is_loopback() || score <= best) continue;
      best = score;
      network_.host = each.where;
      network_.host_reason = concat(each.name, " matches ", filter.source);
    }
    if (best >= 0) return;
    throw error(errc::bootstrap, {rank()},
                concat("coll: on rank ", rank(), ", only loopback matches ", filter.source,
                       ", but the ranks are on several hosts"));
  }

  /// True once, when the start-up has taken long enough for the user to wonder.
  bool should_warn() {
    return settings_.log != log_level::error && elapsed() > std::chrono::seconds(20) &&
           !std::exchange(warned_, true);
  }

  static void warn(const std::string& what) { print_without_waiting("coll: warning: " + what); }

  /// Without the time for which the process was suspended.
  [[nodiscard]] seconds elapsed() const { return running_.elapsed() + resolving_; }
  [[nodiscard]] bool overdue() const { return elapsed() > settings_.connect_timeout; }

  /// Runs one handler at a time, so that none runs after `done`: the next frame may be the
  /// monitor's. `each_turn` may fail the rendezvous.
  void wait_until(const std::function<bool()>& done, const action& each_turn) {
    while (failure_ || !done()) {
      running_.advance(clock::now());
      if (cancelled_ != nullptr && *cancelled_) fail({}, "another rank could not start");
      if (!failure_) each_turn();
      if (failure_) throw failure_->as_error();
      step();
    }
  }

  void fail(const diagnosis& cause) {
    if (!failure_) failure_.emplace(cause);
  }

  void fail(const std::vector<int>& ranks, std::string_view what, errc code = errc::bootstrap) {
    fail({code, ranks, concat("coll: ", what)});
  }

  /// Reads another rank's frames, until the monitor takes the connection over.
  void attach(int other, const connection_ptr& socket) {
    connections_[other] = socket;
    const auto on_frame = [this, other](std::string_view bytes) {
      stage_frame frame;
      if (!frame.parse(bytes))
        return fail({other}, concat("rank ", other, " does not speak this protocol"));
      if (frame.about != stage::failure) return receive(other, frame);
      drop(other);
      fail(frame.cause);
    };
    socket->receive(longest_frame, on_frame, [this, other] {
      const std::error_code failure = connections_.at(other)->failure();
      drop(other);
      on_hang_up(other, failure);
    });
  }

  virtual void receive(int other, stage_frame& frame) = 0;

  /// `failure` is empty if the other end closed the connection in good order.
  virtual void on_hang_up(int other, std::error_code failure) = 0;

  /// `who` names the rank at the other end of the connection.
  void fail_by_hang_up(int other, const std::string& who, std::error_code failure) {
    fail({other},
         failure
             ? concat("rank ", rank(), " lost its connection to ", who,
                      " during start-up: ", failure.message(),
                      "\n  read that rank's output; if it was running, look for a firewall or a "
                      "wrong MTU between the two")
             : concat(who, " died during start-up, or something closed its connection"),
         errc::peer_lost);
  }

  void send_to_all(const std::string& frame) const {
    const packet shared = pack(frame);
    for (const auto& [other, socket] : connections_) socket->send(shared);
  }

  detail::network& network_;
  const settings& settings_;
  root_endpoint& root_;
  clock::duration resolving_{};  ///< Spent blocked on a name server, which is no suspension.

 private:
  void step() { network_.io.run_one_for(std::chrono::milliseconds(20)); }

  void drop(int other) {
    hang_up(connections_[other]);
    connections_.erase(other);
  }

  const std::atomic<bool>* cancelled_;
  stopwatch running_;
  int_map<int, connection_ptr> connections_;
  std::optional<diagnosis> failure_;
  bool warned_ = false;
};

}  // namespace coll::detail
