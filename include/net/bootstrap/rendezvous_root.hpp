#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../socket/greeting.hpp"
#include "../socket/listener.hpp"
#include "rendezvous.hpp"
#include "root_connector.hpp"

namespace coll::detail {

/// Rank 0's side of the start-up.
template <class Lazy = void>
class rendezvous_root final : public rendezvous<> {
 public:
  /// `socket` is listening.
  rendezvous_root(detail::network& net, const settings& given, root_endpoint& root,
                  const std::atomic<bool>* cancelled, descriptor socket)
      : rendezvous(net, given, root, cancelled), socket_(std::move(socket)) {}

  void meet() override {
    processes_[0] = hellos_.append(make_hello()).process;
    accept_ranks();
    network_.secret = random_token();
    network_.answer = random_token();
    send_to_all(
        encode(stage::round, std::vector<std::string>{network_.secret, network_.answer,
                                                      reached_at_.bytes(), encode(families_)}));
    choose_host(is_all_local(), reached_at_, families_, "the other ranks reached it there");
    if (parent_of(size() - 1) == 0) return;
    // Each rank learns where its parent in the tree listens.
    const std::vector<std::string> addresses = collect({});
    for (const auto& [other, socket] : connections())
      socket->send(round_of(addresses[static_cast<std::size_t>(parent_of(other))]));
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    std::vector<std::string> all = collect(mine);
    const packet frame = pack(encode(stage::round, all));
    for (const auto& [other, socket] : connections()) {
      if (parent_of(other) == 0) socket->send(frame);
    }
    return all;
  }

  void finish() override {
    collect({});
    send_to_all(round_of({}));
  }

 private:
  /// Once the job cannot start, how long rank 0 waits for each next rank to come and hear why.
  static constexpr std::chrono::milliseconds lingering{2000};

  /// The port is closed before any rank can go on, so a second connect never meets this one.
  void accept_ranks() {
    const listener<> acceptor(network_.io, std::move(socket_),
                              [this](const auto& caller, auto frame) { on_hello(caller, frame); });
    std::optional<root_connector<Lazy>> to_referrer;
    if (settings_.is_in_referral) {
      to_referrer.emplace(network_.io, root_, encode(hellos_.at(0)),
                          [](const connection_ptr& socket, const auto&) { socket->close(); });
    }
    check_descriptors();
    wait_until([this] { return !failed_since_ && !is_meeting(); },
               [&] {
                 check_deadline();
                 if (is_shortage(acceptor.trouble()) && !shortage_) {
                   throw_system_error(acceptor.trouble().value(),
                                      concat("accepting ", size() - 1, " ranks"));
                 }
                 if (failed_since_ && (std::ssize(hellos_) >= largest_size_ ||
                                       elapsed() - *failed_since_ > lingering))
                   refuse_all();
               });
  }

  void check_descriptors() {
    const std::size_t need =
        count_descriptors() + static_cast<std::size_t>(size()) + descriptors_to_start;
    if (need <= descriptor_limit()) return;
    shortage_.emplace(diagnosis{
        errc::resource,
        {0},
        concat("coll: rank 0 needs ", need, " file descriptors for a job of ", size(),
               " ranks, but its limit is ", descriptor_limit(), "; raise it with `ulimit -n`")});
    failed_since_ = elapsed();
  }

  void refuse_all() {
    const diagnosis cause = (shortage_ ? shortage_ : check_hellos(hellos_)).value_or(diagnosis{});
    for (const auto& [index, socket] : refused_) turn_away(socket, encode(stage::failure, cause));
    fail(cause);
  }

  void on_hello(const connection_ptr& caller, std::string_view frame) {
    hello from;
    if (!from.parse(frame)) return caller->close();
    if (!same_secret(from.token, root_.token) || !is_trusted(caller->handle()))
      return turn_away(caller, encode(stage::wrong_token));
    if (!from.nonce.empty() && std::exchange(nonces_[mix(0, from.nonce)], true))
      return caller->close();
    hellos_.append(from);
    largest_size_ = std::max(largest_size_, from.size);
    if (failed_since_) failed_since_ = elapsed();
    if (shortage_) return turn_away(caller, encode(stage::failure, *shortage_));
    caller->send(encode(stage::round, std::vector<std::string>()));  // An acknowledgement.
    if (from.values() == hellos_.at(0).values() && from.rank >= 0 && from.rank < size() &&
        !processes_.contains(from.rank))
      return admit(from, caller);
    // All that it can say now is that its deadline has passed.
    caller->receive(longest_unverified_frame, [this](std::string_view) { refuse_all(); }, nullptr);
    refused_.append(caller);
    failed_since_ = elapsed();
  }

  static void turn_away(const connection_ptr& caller, const std::string& frame) {
    caller->send(frame);
    caller->close();
  }

  void admit(const hello& from, const connection_ptr& caller) {
    const address own = address::of(caller->handle());
    if (is_all_local() && !own.is_same_host(address::of_peer(caller->handle())))
      reached_at_ = own.with_port(0);
    processes_[from.rank] = from.process;
    families_ &= from.families;
    attach(from.rank, caller);
  }

  void receive(int other, stage_frame& frame) override {
    if (frame.about == stage::overdue) return give_up(concat("rank ", other, "'s deadline"));
    arrived_[other] = frame.texts.empty() ? "" : std::move(frame.texts.front());
  }

  void on_hang_up(int other, std::error_code failure) override {
    if (failed_since_) return;
    fail_by_hang_up(other, concat("rank ", other, " (", processes_[other], ")"), failure);
  }

  /// The first half of a round: every rank's text.
  std::vector<std::string> collect(const std::string& mine) {
    arrived_[0] = mine;
    wait_until([this] { return std::ssize(arrived_) == size(); }, [this] { check_deadline(); });
    std::vector<std::string> all;
    for (auto& [rank, text] : arrived_) all.push_back(std::move(text));
    arrived_.clear();
    return all;
  }

  void check_deadline() {
    if (overdue()) give_up(concat("the deadline of ", settings_.connect_timeout));
    if (should_warn())
      warn(concat("rank 0 is still waiting for ", name_ranks(missing()), " at ", root_.text));
  }

  [[nodiscard]] bool is_meeting() const { return std::ssize(processes_) < size(); }
  [[nodiscard]] bool is_all_local() const { return reached_at_.size() == 0; }

  [[nodiscard]] std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int other = 1; other < size(); ++other) {
      if (!(is_meeting() ? processes_ : arrived_).contains(other)) ranks.push_back(other);
    }
    return ranks.empty() ? std::vector{0} : ranks;
  }

  void give_up(std::string_view limit) {
    if (failed_since_) return refuse_all();
    const std::string by = concat(" by ", limit, " (COLL_CONNECT_TIMEOUT)");
    const std::vector<int> late = missing();
    if (is_meeting())
      return fail(late, concat(name_ranks(late), " did not connect to ", root_.text, by));
    // The lowest is the nearest to the root of the tree, and may hold up the rest.
    const int parent = parent_of(late.front());
    fail(late, concat(name_ranks(late), " stalled during start-up", by, "\n  ",
                      locate(late.front()), " is stopped, or large packets from ", locate(parent),
                      " do not reach it: check the MTU"));
  }

  [[nodiscard]] std::string locate(int rank) const {
    const connection_ptr* const socket = connections().find(rank);
    const address where = socket ? address::of_peer((*socket)->handle()) : reached_at_;
    return concat("rank ", rank, where.size() == 0 ? "" : concat(" at ", where.host_text()));
  }

  descriptor socket_;
  hello_list hellos_;
  int largest_size_ = size();
  unsigned families_ = own_families();  ///< That every rank has.
  int_map<std::uint64_t, bool> nonces_;
  int_map<int, connection_ptr> refused_;
  std::optional<seconds> failed_since_;
  std::optional<diagnosis> shortage_;
  address reached_at_;  ///< Where the first rank from another host reached this one.
  int_map<int, std::string> processes_;
  int_map<int, std::string> arrived_;  ///< For the current round.
};

}  // namespace coll::detail
