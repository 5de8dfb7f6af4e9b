#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "../socket/greeting.hpp"
#include "../socket/listener.hpp"
#include "referrer.hpp"
#include "rendezvous.hpp"
#include "root_connector.hpp"

namespace coll::detail {

/// The start-up on every rank but 0.
template <class Lazy = void>
class rendezvous_client final : public rendezvous<> {
 public:
  using rendezvous::rendezvous;
  ~rendezvous_client() override { leave_tree(); }

  /// For a second rank 0, which could not listen: if the port is its own job's, this throws the
  /// error that names both processes.
  void report_duplicate_root() {
    const root_connector<> connector = dial();
    try {
      wait_until([this] { return !is_answered_ && elapsed() > std::chrono::milliseconds(300); },
                 [this] { check_deadline(); });
    } catch (const error&) {
      if (is_answered_) throw;
    }
  }

  void meet() override {
    std::optional<referrer<Lazy>> for_others;
    if (settings_.is_in_referral) for_others.emplace(network_.io, root_);
    while (!is_answered_) {
      const root_connector<> connector = dial();
      wait_until([this] { return is_answered_ || std::exchange(is_referred_, false); },
                 [&] { check_dialling(connector); });
    }
    const std::vector<std::string> welcome = await_reply(4);
    for_others.reset();
    network_.secret = welcome[0];
    network_.answer = welcome[1];
    unsigned families = 0;
    static_cast<void>(decode(welcome[3], families));
    // The address by which this rank reached rank 0 is known to work, unless they share a host.
    if (is_beside_root_) {
      choose_host(welcome[2].empty(), address(welcome[2]), families, "it is on rank 0's host");
    } else {
      choose_host(false, own_address_, families, "it reached rank 0 from there");
    }
    if (parent_of(size() - 1) != 0) join_tree();
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    send_to_all(round_of(mine));
    std::vector<std::string> all = await_reply(static_cast<std::size_t>(size()));
    if (children_.empty()) return all;
    const packet frame = pack(encode(stage::round, all));
    for (const auto& [child, socket] : children_) socket->send(frame);
    return all;
  }

  void finish() override {
    send_to_all(round_of({}));
    await_reply(1);
    // Now, since the monitor's thread is about to take the event loop over.
    leave_tree();
  }

 private:
  /// How long past its deadline a rank waits for rank 0 to say who is missing.
  static constexpr std::chrono::milliseconds grace{500};

  void receive(int /*other*/, stage_frame& frame) override { reply_ = std::move(frame.texts); }

  /// If long packets are lost, so is rank 0's report at the deadline, and only a reset gets
  /// through.
  void on_hang_up(int /*other*/, std::error_code failure) override {
    if (failure && has_asked_) return fail_at_deadline();
    fail_by_hang_up(0, "rank 0 at " + root_.text, failure);
  }

  root_connector<> dial() {
    return {network_.io, root_, encode(make_hello()),
            [this](const auto& socket, const auto& answer) { on_answer(socket, answer); }};
  }

  void on_answer(const connection_ptr& socket, const stage_frame& answer) {
    if (answer.about == stage::failure) fail(answer.cause);
    if (answer.about == stage::wrong_token) {
      fail({rank()}, concat("the job at ", root_.text,
                            " has another token; give all ranks of a job the same "
                            "COLL_TOKEN, and each job its own COLL_ROOT"));
    }
    if (answer.about == stage::referral && answer.texts.size() == 1) {
      root_.text = root_.host = answer.texts.front();
      is_referred_ = true;
    }
    if (answer.about != stage::round) return socket->close();
    is_answered_ = true;
    own_address_ = address::of(socket->handle()).with_port(0);
    is_beside_root_ = own_address_.is_same_host(address::of_peer(socket->handle()));
    attach(0, socket);
  }

  void check_dialling(const root_connector<>& connector) {
    resolving_ = connector.time_blocked();
    if (overdue()) {
      fail({0}, concat("rank ", rank(), " (", describe_process(), ") could not reach rank 0 at ",
                       root_.text, " within ", settings_.connect_timeout,
                       " (COLL_CONNECT_TIMEOUT): ", connector.trouble()));
    }
    if (rank() == 1 && should_warn())
      warn(concat("rank 1 has not reached rank 0 at ", root_.text, " yet: ", connector.trouble()));
  }

  void check_deadline() {
    if (!overdue()) return;
    if (!std::exchange(has_asked_, true)) send_to_all(encode(stage::overdue));
    if (elapsed() > settings_.connect_timeout + grace) fail_at_deadline();
  }

  void fail_at_deadline() {
    fail({0, rank()},
         concat("rank ", rank(), " at ", own_address_.host_text(), " had no answer from rank 0 at ",
                root_.text, " by its deadline of ", settings_.connect_timeout,
                " (COLL_CONNECT_TIMEOUT)\n  rank 0 is stopped, or large packets between the two "
                "are lost: check the MTU"));
  }

  std::vector<std::string> await_reply(std::size_t expected) {
    wait_until([this] { return !reply_.empty(); }, [this] { check_deadline(); });
    if (reply_.size() != expected)
      throw error(errc::bootstrap, {0}, "coll: rank 0 does not speak this protocol");
    return std::exchange(reply_, {});
  }

  /// Connects this rank to its parent and children in the tree down which rounds come. A death is
  /// not looked for here: rank 0 hears of any.
  void join_tree() {
    const auto children =
        static_cast<std::size_t>(std::clamp(size() - 1 - rank() * fan_out, 0, int{fan_out}));
    std::optional<listener<Lazy>> acceptor;
    if (children != 0) {
      acceptor.emplace(network_.io, network_.listen(),
                       [this](const auto& caller, auto frame) { accept_child(caller, frame); });
    }
    send_to_all(round_of(acceptor ? acceptor->where().bytes() : ""));
    parent_address_ = address(await_reply(1).front());
    has_parent_ = parent_of(rank()) == 0;
    if (!has_parent_) {
      parent_ = connection<>::dial(network_.io, parent_address_,
                                   [this](const auto&, auto failure) { greet_parent(failure); });
    }
    const seconds limit =
        elapsed() + std::min((settings_.connect_timeout - elapsed()) / 2, seconds(60));
    wait_until([&] { return has_parent_ && children_.size() == children; },
               [&] {
                 if (!has_parent_ && elapsed() > limit) fail_to_reach_parent("no answer");
                 if (acceptor && is_shortage(acceptor->trouble())) {
                   throw_system_error(acceptor->trouble().value(),
                                      concat("accepting ", children, " more ranks"));
                 }
                 check_deadline();
               });
  }

  void accept_child(const connection_ptr& caller, std::string_view frame) {
    greeting from;
    if (!from.parse(frame, network_.secret, rank(), static_cast<std::size_t>(size())) ||
        parent_of(from.caller) != rank())
      return caller->close();
    caller->receive(0, nullptr, nullptr);
    children_[from.caller] = caller;
  }

  void greet_parent(std::error_code failure) {
    if (failure) return fail_to_reach_parent(failure.message());
    has_parent_ = true;
    parent_->send(encode(greeting{network_.secret, rank(), parent_of(rank())}));
    const auto on_frame = [this](std::string_view bytes) {
      if (stage_frame frame; frame.parse(bytes)) receive(0, frame);
    };
    parent_->receive(longest_frame, on_frame, nullptr);
  }

  void fail_to_reach_parent(std::string_view why) {
    const int parent = parent_of(rank());
    fail({parent, rank()}, concat("rank ", rank(), " at ", network_.host.host_text(),
                                  " reaches rank 0, but not rank ", parent, " at ",
                                  parent_address_.text(), ": ", why));
  }

  void leave_tree() {
    for (auto& [child, socket] : children_) hang_up(socket);
    hang_up(parent_);
  }

  bool is_answered_ = false;
  bool is_referred_ = false;
  bool has_asked_ = false;  ///< It has told rank 0 that its deadline has passed.
  bool is_beside_root_ = false;
  bool has_parent_ = false;
  address own_address_;
  address parent_address_;
  std::vector<std::string> reply_;
  connection_ptr parent_;
  int_map<int, connection_ptr> children_;
};

}  // namespace coll::detail
