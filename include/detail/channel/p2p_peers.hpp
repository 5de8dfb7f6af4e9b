#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../state/call_state.hpp"
#include "loopback_link.hpp"
#include "p2p_channel.hpp"
#include "peer_wait.hpp"

namespace coll::detail {

/// A communicator's point-to-point channels: it opens their links, and gives each transfer to its
/// channel. It never waits for a message, and serves one thread at a time.
///
/// A receive from any source reads only the links that exist. The job says which peers have opened
/// one to this rank, so none is opened to a rank that never sends.
class p2p_peers : immovable {
 public:
  explicit p2p_peers(const call_state& state) : state_(state) {}

  /// The transfers that are done, for the caller to take.
  [[nodiscard]] transfer_queue& finished() { return shared_.finished; }
  /// As p2p_channel::owes_fetches(), for any channel.
  [[nodiscard]] bool owes_fetches() const { return owes_fetches_; }
  /// Whether something waits for any source.
  [[nodiscard]] bool is_listening() const { return !shared_.any_source.empty(); }

  /// Whether a transfer is unfinished that has one peer in particular.
  [[nodiscard]] bool has_named_transfers() const {
    return std::any_of(active_.begin(), active_.end(),
                       [](const peer_state* each) { return each->channel.has_unfinished(); });
  }

  /// A number that changes whenever something moves to or from `peer`, which may be `any_peer`.
  [[nodiscard]] std::size_t moves(int peer) const {
    return peer == any_peer ? moves_ : find(peer)->moves;
  }

  [[nodiscard]] unmatched_messages unmatched(int peer) const {
    if (peer != any_peer) return find(peer)->channel.unmatched();
    for (const peer_state* each : known_) {
      unmatched_messages found = each->channel.unmatched();
      found.source = each->peer;
      if (found.count != 0) return found;
    }
    return {};
  }

  /// The channel to a peer, if its link is open and has shared memory.
  [[nodiscard]] p2p_channel* find_in_memory(int peer) const {
    peer_state* const found = peer == any_peer ? nullptr : find(peer);
    return found != nullptr && found->channel.is_in_memory() ? &found->channel : nullptr;
  }

  /// As p2p_channel::try_send().
  bool try_send(const p2p_message& message, bool is_one_way) {
    p2p_channel* const to = find_in_memory(message.peer());
    return to != nullptr && to->try_send(message, is_one_way);
  }

  /// Starts those of the two that are not done. Unless the caller `waits` for them, nothing is read
  /// yet: the program's sends come next as a rule, and its peers should not have to wait for those.
  void post(p2p_transfer& sent, p2p_transfer& received, bool waits) {
    const bool is_open_to_all = received.what.peer() == any_peer;
    peer_state* const from = received.done || is_open_to_all ? nullptr : &activate(received.what);
    peer_state* const to = sent.done ? nullptr : &activate(sent.what);
    if (from != nullptr) from->channel.receive(received);
    sent.is_one_way = waits && !received.what;
    if (to != nullptr) to->channel.send(sent);
    if (to != nullptr) pump(*to, waits);
    if (from != nullptr && from != to && (waits || from->channel.link() == nullptr))
      pump(*from, waits);
    if (is_open_to_all) [[unlikely]] {
      receive_from_any(received);
    }
  }

  /// Takes back a receive that has no message, or a send that the link has seen nothing of. Returns
  /// whether it could.
  bool withdraw(p2p_transfer& item) {
    if (item.what.peer() == any_peer) return shared_.any_source.queue_of(item).remove(item);
    peer_state& with = *find(item.what.peer());
    if (!with.channel.withdraw(item)) return false;
    if (!with.channel.has_unfinished() && state_.history().opening() == with.peer)
      state_.history().set_opening(-1);
    return true;
  }

  /// Finishes a probe if its message has come, and otherwise forgets it. It opens no link that a
  /// sender has not opened, and takes no sender for lost.
  void look_for(p2p_transfer& probe, clock::time_point now) {
    adopt_callers();
    peer_state* const named = probe.what.peer() == any_peer ? nullptr : find(probe.what.peer());
    if (probe.what.peer() == any_peer) {
      receive_from_any(probe);
    } else {
      if (named == nullptr || (named->channel.link() == nullptr && !open_if_possible(*named)))
        return;
      activate(*named);
      named->channel.receive(probe);
    }
    for (int pass = 0; pass < most_passes_per_look && !probe.done && pump_all();) ++pass;
    if (!probe.done) withdraw(probe);
    for (peer_state* each : active_) review(*each, now, true);
  }

  /// Returns whether anything moved.
  bool pump_all() {
    if (is_listening()) [[unlikely]] {
      adopt_callers();
    }
    bool moved = false;
    bool owes = false;
    for (peer_state* each : active_) {
      moved |= pump(*each);
      owes |= each->channel.owes_fetches();
      each->is_active = each->channel.has_unfinished() || each->channel.owes_fetches() ||
                        (is_listening() && !each->is_exhausted);
    }
    owes_fetches_ = owes;
    std::erase_if(active_, [](const peer_state* each) { return !each->is_active; });
    return moved;
  }

  /// Looks for senders that must not be kept waiting, and for closed links. Returns a peer whose
  /// link has closed while a transfer needs it, or `no_rank`.
  int inspect(clock::time_point now, bool is_blocked) {
    for (peer_state* each : active_) {
      review(*each, now, is_blocked);
      if (each->channel.link() == nullptr || !each->channel.link()->closed()) continue;
      each->channel.note_end();
      while (pump(*each)) continue;
      if (each->channel.has_unfinished()) return each->peer;
      each->is_exhausted |= is_listening();
    }
    return no_rank;
  }

  /// Has pump_all() tell the peers that this rank will send no more messages.
  void end_sending() {
    for (peer_state* each : known_) {
      if (each->channel.link() == nullptr || each->peer == state_.facts().rank) continue;
      each->channel.end_sending();
      activate(*each);
    }
  }

  /// Whether something waits for any source in vain: the other ranks send no more, and all that
  /// they sent has come. Call it now and then.
  bool is_stranded(clock::time_point now) {
    if (!is_listening() || !state_.history().has_no_senders() || pump_all()) return false;
    if (std::exchange(moves_seen_, moves_) != moves_) quiet_ = {};
    quiet_.advance(now);
    const auto is_read = [this](const peer_state* each) {
      return each->is_exhausted || each->channel.has_read_all(each->peer == state_.facts().rank);
    };
    return quiet_.elapsed() > longest_delivery ||
           std::all_of(known_.begin(), known_.end(), is_read);
  }

  /// Forgets every transfer. The links stay open: a peer that saw them close would take this rank
  /// for lost.
  void abandon() {
    active_.clear();
    known_.clear();
    shared_ = {};
    owes_fetches_ = false;
    for (std::unique_ptr<peer_state>& each : peers_) {
      if (!each) continue;
      each->channel.revoke();
      abandoned_.push_back(std::move(each));
    }
  }

  /// Closes the links, after abandon().
  void hang_up() { abandoned_.clear(); }

 private:
  /// Bounds look_for(), which a long message would otherwise hold up.
  static constexpr int most_passes_per_look = 64;
  /// When the other ranks have ended, a link that has not said so counts as empty after this
  /// silence.
  static constexpr std::chrono::seconds longest_delivery{2};

  struct peer_state {
    peer_state(int rank, p2p_shared& shared) : peer(rank), channel(rank, shared) {}

    int peer;
    p2p_channel channel;
    call asking{.kind = &probe_kind};  ///< The latest call that needs the link, until that is open.
    std::shared_ptr<const std::atomic<bool>> is_introduced;  ///< As job::introduce() returns it.
    bool is_active = false;
    bool is_exhausted = false;  ///< Its link has closed and has been read, or will never open.
    std::size_t moves = 0;
  };

  [[nodiscard]] std::uint64_t channel_id() const { return p2p_channel_id(state_.history().id()); }

  [[nodiscard]] int member(int peer) const {
    return state_.history().members()[static_cast<std::size_t>(peer)];
  }

  [[nodiscard]] peer_state* find(int peer) const {
    return peers_.empty() ? nullptr : peers_[static_cast<std::size_t>(peer)].get();
  }

  [[gnu::noinline]] peer_state& add(int peer) {
    peers_.resize(static_cast<std::size_t>(state_.facts().size));
    std::unique_ptr<peer_state>& own = peers_[static_cast<std::size_t>(peer)];
    own = std::make_unique<peer_state>(peer, shared_);
    known_.push_back(own.get());
    active_.reserve(known_.capacity());  // So that no later call allocates, whichever are active.
    return *own;
  }

  void activate(peer_state& with) {
    if (!std::exchange(with.is_active, true)) active_.push_back(&with);
  }

  peer_state& activate(const p2p_message& message) {
    peer_state* own = find(message.peer());
    if (own == nullptr) [[unlikely]] {
      own = &add(message.peer());
      if (own->peer != state_.facts().rank)
        own->is_introduced = state_.owner()->introduce(member(own->peer), channel_id());
    }
    if (own->channel.link() == nullptr) own->asking = message.made;
    activate(*own);
    return *own;
  }

  /// A caller has a channel to this rank already, so it needs no introduction.
  void adopt_callers() {
    for (const int caller : state_.owner()->take_callers(channel_id())) {
      const int peer = state_.history().rank_of(caller);
      if (peer >= 0 && find(peer) == nullptr) activate(add(peer));
    }
  }

  /// The message that came first has precedence. If there is none, the links are read in an order
  /// that changes each time, so that a busy sender cannot starve the others.
  [[gnu::noinline]] void receive_from_any(p2p_transfer& item) {
    adopt_callers();
    peer_state* oldest = nullptr;
    std::uint64_t arrival = UINT64_MAX;
    for (peer_state* each : known_) {
      const early_message* const early = each->channel.find_early(item.what);
      if (early == nullptr || early->serial > arrival) continue;
      arrival = early->serial;
      oldest = each;
    }
    if (oldest != nullptr) {
      activate(*oldest);
      oldest->channel.receive(item);
      pump(*oldest);
      return;
    }
    item.prepare(++shared_.serial);
    shared_.any_source.queue_of(item).push(item);
    ++turn_;
    for (std::size_t i = 0; i < known_.size() && is_listening(); ++i) {
      peer_state& next = *known_[(turn_ + i) % known_.size()];
      if (next.is_exhausted) continue;
      activate(next);
      pump(next);
    }
  }

  static void review(peer_state& with, clock::time_point now, bool is_blocked) {
    p2p_channel& channel = with.channel;
    channel.review_limit(now, is_blocked);
    if (channel.link() != nullptr)
      channel.link()->set_needed(channel.has_unfinished() || channel.owes_fetches());
  }

  bool attach(peer_state& with, std::unique_ptr<any_link> link) const {
    if (!link) return false;
    with.channel.attach(std::move(link), state_.facts().rank < with.peer, *state_.owner());
    return true;
  }

  /// For a link that no transfer needs. Its peer may have gone without any fault.
  bool open_if_possible(peer_state& with) {
    if (with.is_exhausted || (with.is_introduced && !*with.is_introduced)) return false;
    try {
      return attach(
          with, state_.owner()->try_open(member(with.peer), state_.history().id(), channel_id()));
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
      with.is_exhausted = true;
      return false;
    }
  }

  [[gnu::noinline]] bool open(peer_state& with) {
    if (with.peer == state_.facts().rank) return attach(with, std::make_unique<loopback_link>());
    if (!with.channel.has_unfinished()) return open_if_possible(with);
    // The acquire pairs with the store in introductions.hpp.
    if (with.is_introduced && !with.is_introduced->load(std::memory_order_acquire)) return false;
    return attach(with, try_open_link(state_, with.peer, channel_id(), {.transfer = &with.asking}));
  }

  bool pump(peer_state& with, bool reads = true) {
    p2p_channel& channel = with.channel;
    if (channel.link() == nullptr && !open(with)) return false;
    const bool moved = channel.pump(reads);
    with.moves += moved ? 1 : 0;
    moves_ += moved ? 1 : 0;
    if (const auto& fault = channel.fault()) [[unlikely]] {
      report_misfit(with.peer, *fault);
    }
    owes_fetches_ |= channel.owes_fetches();
    return moved;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void report_misfit(
      int peer, const p2p_channel::misfit& fault) const {
    const p2p_message& own = fault.receive->what;
    state_.report_unpaired(
        peer, {.transfer = &own.made},
        concat(own.has(p2p_flag::up_to) ? "at most " : "", own.bytes(), " bytes"),
        concat(fault.bytes, fault.same_type ? "" : " of another type"));
    state_.throw_failure();
  }

  const call_state& state_;
  p2p_shared shared_;
  std::vector<std::unique_ptr<peer_state>> peers_;  ///< By rank, once there has been a call.
  std::vector<std::unique_ptr<peer_state>> abandoned_;
  std::vector<peer_state*> known_;   ///< Those that are not null.
  std::vector<peer_state*> active_;  ///< Those whose channels have work.
  std::size_t moves_ = 0;
  std::size_t moves_seen_ = 0;
  stopwatch quiet_;  ///< Since anything moved, while there are no senders.
  std::size_t turn_ = 0;
  bool owes_fetches_ = false;
};

}  // namespace coll::detail
