#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "../detail/shortage.hpp"
#include "listener.hpp"
#include "rendezvous.hpp"

namespace coll::detail {

/// Rank 0's side of the start-up.
class rendezvous_root final : public rendezvous {
 public:
  /// `socket` is listening.
  rendezvous_root(detail::network& net, const settings& given, const venue& place,
                  const std::atomic<bool>* cancelled, descriptor socket)
      : rendezvous(net, given, place, cancelled), socket_(std::move(socket)) {}

  void meet() override {
    claims_.push_back(introduction());
    processes_[0] = describe_process();
    receive_guests();
    network_.secret = random_token();
    network_.answer = random_token();
    const std::string welcome =
        encode(stage::round,
               std::vector<std::string>{network_.secret, network_.answer,
                                        all_local_ ? "" : reached_at_.bytes(), encode(families_)});
    for (const auto& [other, line] : lines()) line->send(welcome);
    choose_host(all_local_, reached_at_, families_, "the other ranks reached it there");
    if (parent_of(size() - 1) == 0) return;
    const std::vector<std::string> relays = collect({});
    for (const auto& [other, line] : lines()) {
      line->send(
          encode(stage::round, std::vector{relays[static_cast<std::size_t>(parent_of(other))]}));
    }
  }

  std::vector<std::string> all_gather(const std::string& mine) override {
    std::vector<std::string> all = collect(mine);
    const connection::packet frame = connection::pack(encode(stage::round, all));
    for (const auto& [other, line] : lines()) {
      if (parent_of(other) == 0) line->send(frame);
    }
    return all;
  }

  void part() override {
    collect({});
    for (const auto& [other, line] : lines())
      line->send(encode(stage::round, std::vector<std::string>(1)));
  }

 private:
  /// Once the job cannot start, how long it waits for each next rank to come and hear why.
  static constexpr std::chrono::milliseconds lingering{2000};

  /// The port is closed before any rank can go on, so a second connect never meets this one.
  void receive_guests() {
    const listener door(network_.io, std::move(socket_),
                        [this](const auto& caller, auto frame) { greet(caller, frame); });
    check_descriptors();
    wait_until(
        [this] { return !doomed_since_ && static_cast<int>(processes_.size()) == size(); },
        [&] {
          check_deadline();
          if (is_shortage(door.trouble()) && !shortage_) {
            throw std::system_error(door.trouble(), concat("accepting ", size() - 1, " ranks"));
          }
          if (doomed_since_ &&
              (std::ssize(claims_) >= largest_size_ || elapsed() - *doomed_since_ > lingering))
            refuse_all();
        });
  }

  void check_descriptors() {
    rlimit limit{};
    const std::size_t need =
        count_descriptors() + static_cast<std::size_t>(size()) + descriptors_to_start;
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || need <= limit.rlim_cur) return;
    shortage_ = {
        errc::resource,
        {0},
        concat("coll: rank 0 needs ", need, " file descriptors for a job of ", size(),
               " ranks, but its limit is ", limit.rlim_cur, "; raise it with `ulimit -n`")};
    doomed_since_ = elapsed();
  }

  void refuse_all() {
    const verdict cause = shortage_ ? *shortage_ : review_claims(claims_).value_or(verdict{});
    for (const connection::pointer& each : std::exchange(refused_, {}))
      turn_away(each, encode(stage::failure, cause));
    fail(cause);
  }

  void greet(const connection::pointer& caller, std::string_view frame) {
    const std::optional<hello> guest = hello::parse(frame);
    if (!guest) return caller->close();
    if (!same_secret(guest->token, venue_.token) || !is_trusted(caller->handle())) {
      return turn_away(caller, encode(stage::foreign));
    }
    if (!guest->nonce.empty() && !nonces_.insert(guest->nonce).second) return caller->close();
    claims_.push_back(*guest);
    largest_size_ = std::max(largest_size_, guest->size);
    if (doomed_since_) doomed_since_ = elapsed();
    if (shortage_) return turn_away(caller, encode(stage::failure, *shortage_));
    caller->send(encode(stage::round, std::vector<std::string>()));  // "You are heard."
    if (guest->terms() == claims_.front().terms() && guest->rank >= 0 && guest->rank < size() &&
        !processes_.contains(guest->rank)) {
      return admit(*guest, caller);
    }
    // All that it can say now is that its deadline has passed.
    caller->receive(
        connection::stranger_limit, [this](std::string_view) { refuse_all(); }, nullptr);
    refused_.push_back(caller);
    if (!doomed_since_) doomed_since_ = elapsed();
  }

  static void turn_away(const connection::pointer& caller, const std::string& frame) {
    caller->send(frame);
    caller->close();
  }

  void admit(const hello& guest, const connection::pointer& caller) {
    const address own = address::of(caller->handle());
    if (all_local_ && !own.is_same_host(address::of_peer(caller->handle()))) {
      all_local_ = false;
      reached_at_ = own.with_port(0);
    }
    const int other = guest.rank;
    processes_[other] = guest.process;
    families_ &= guest.families;
    attend(
        other, caller,
        [this, other](stage_frame& heard) {
          if (heard.about == stage::impatient)
            return give_up(concat("rank ", other, "'s deadline"));
          arrived_[other] = heard.texts.empty() ? "" : std::move(heard.texts.front());
        },
        [this, other] {
          if (doomed_since_) return;
          fail({other}, concat("rank ", other, " (", processes_[other], ") died during start-up"),
               errc::peer_lost);
        });
  }

  std::vector<std::string> collect(const std::string& mine) {
    arrived_[0] = mine;
    wait_until([this] { return static_cast<int>(arrived_.size()) == size(); },
               [this] { check_deadline(); });
    std::vector<std::string> all;
    all.reserve(arrived_.size());
    for (auto& [rank, text] : std::exchange(arrived_, {})) all.push_back(std::move(text));
    return all;
  }

  void check_deadline() {
    if (overdue()) give_up(concat("the deadline of ", settings_.connect_timeout));
    if (should_warn())
      warn(concat("rank 0 is still waiting for ", name_ranks(missing()), " at ", venue_.text));
  }

  [[nodiscard]] bool is_meeting() const { return static_cast<int>(processes_.size()) < size(); }

  [[nodiscard]] std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int other = 1; other < size(); ++other) {
      if (!(is_meeting() ? processes_ : arrived_).contains(other)) ranks.push_back(other);
    }
    return ranks.empty() ? std::vector{0} : ranks;
  }

  void give_up(std::string_view limit) {
    if (doomed_since_) return refuse_all();
    const std::string by = concat(" by ", limit, " (COLL_CONNECT_TIMEOUT)");
    const std::vector<int> late = missing();
    if (is_meeting())
      return fail(late, concat(name_ranks(late), " did not connect to ", venue_.text, by));
    // The lowest is the nearest to the root of the tree, and may hold up the rest.
    const int parent = parent_of(late.front());
    fail(late,
         concat(name_ranks(late), " stalled during start-up", by, "\n  ", locate(late.front()),
                " is stopped, or large packets from ", locate(parent), " do not reach it"));
  }

  [[nodiscard]] std::string locate(int rank) const {
    const auto line = lines().find(rank);
    const address where =
        line != lines().end() ? address::of_peer(line->second->handle()) : reached_at_;
    return concat("rank ", rank, where.size() == 0 ? "" : concat(" at ", where.host_text()));
  }

  descriptor socket_;
  std::vector<hello> claims_;
  int largest_size_ = size();
  unsigned families_ = own_families();  ///< That every rank has.
  std::set<std::string> nonces_;
  std::vector<connection::pointer> refused_;
  std::optional<seconds> doomed_since_;
  std::optional<verdict> shortage_;
  bool all_local_ = true;
  address reached_at_;  ///< By the first rank from another host.
  std::map<int, std::string> processes_;
  std::map<int, std::string> arrived_;  ///< For the current round.
};

}  // namespace coll::detail
