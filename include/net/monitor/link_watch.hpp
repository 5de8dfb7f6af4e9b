#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "../../detail/base/int_map.hpp"
#include "../../detail/state/job.hpp"
#include "../../detail/state/link_meter.hpp"
#include "heartbeat.hpp"
#include "history_store.hpp"
#include "messages.hpp"

namespace coll::detail {

/// Finds links that are cut although the ranks at both ends are alive.
///
/// While a call reads a link in vain, this asks the peer's monitor, through the coordinator, how
/// many bytes the peer has sent on it. If that is no more than have arrived, the peer is merely
/// late. If it is more, and still nothing arrives for the silence timeout, the link is cut.
template <class = void>
class link_watch {
 public:
  /// `on_cut` is given the communicator and the peer's rank in it.
  link_watch(int rank, const heartbeat& beat, const history_store<>& histories,
             std::function<void(const std::string&)> tell_coordinator,
             std::function<void(const call_history&, int)> on_cut)
      : rank_(rank),
        beat_(beat),
        histories_(histories),
        tell_coordinator_(std::move(tell_coordinator)),
        on_cut_(std::move(on_cut)) {}

  void add(const std::shared_ptr<link_meter>& meter) {
    links_[meter->communicator][key_of(meter->channel, meter->peer)].meter = meter;
  }

  void remove(std::uint64_t communicator) { links_.erase(communicator); }

  /// One heartbeat.
  void tick() {
    for (auto& [id, links] : links_) {
      const std::shared_ptr<call_history> history = histories_.find(id);
      if (!history || history->failure() != nullptr) continue;
      const auto waits = history->waits().current();
      for (auto& [key, link] : links) {
        // A device's proxy reads all its links all the time, whether anything is due or not.
        bool is_needed = link.meter->channel == p2p_channel_id(id);
        for (const pending_wait& wait : waits) {
          is_needed |= wait.peer >= 0 &&
                       history->members()[static_cast<std::size_t>(wait.peer)] == link.meter->peer;
        }
        if (is_needed) inspect(*history, link);
      }
    }
  }

  /// A question from the other end of a link, or the answer to one of this rank's.
  void receive(link_query query) {
    const bool is_answer = query.reader == rank_;
    auto* const links = links_.find(query.communicator);
    watched* const link =
        links ? links->find(key_of(query.channel, is_answer ? query.writer : query.reader))
              : nullptr;
    if (is_answer) {
      if (link != nullptr && link->received == query.received &&
          link->is_needed == query.awaits_end)
        link->is_owed = true;
    } else if ((query.awaits_end && histories_.has_left(query.communicator)) ||
               (link != nullptr && link->meter->offered > query.received)) {
      query.is_confirmed = true;
      tell_coordinator_(encode(topic::link_query, query));
    }
  }

  /// A rank whose bytes have been overdue for a few beats, or -1.
  [[nodiscard]] int unheard(std::uint64_t communicator) const {
    const std::shared_ptr<call_history> history = histories_.find(communicator);
    if (!history || !links_.contains(communicator)) return -1;
    for (const auto& [key, link] : links_.at(communicator)) {
      if (link.silence > 1 && link.meter->received == link.received)
        return history->rank_of(link.meter->peer);
    }
    return -1;
  }

 private:
  struct watched {
    std::shared_ptr<link_meter> meter;
    std::uint64_t received = 0;  ///< At the last beat, as are the next two.
    std::uint64_t empty_reads = 0;
    bool is_needed = true;
    bool is_owed = false;  ///< The peer has sent more than that.
    int silence = 0;       ///< The beats since then in which a read has found nothing.
  };

  static std::uint64_t key_of(std::uint64_t channel, int peer) {
    return mix(mix(0, channel), static_cast<std::uint64_t>(peer));
  }

  void inspect(const call_history& history, watched& link) {
    const link_meter& meter = *link.meter;
    const std::uint64_t empty_reads = meter.empty_reads;
    const bool was_read = std::exchange(link.empty_reads, empty_reads) != empty_reads;
    const std::uint64_t received = meter.received;
    const bool is_needed = meter.is_needed;
    if (link.received != received || link.is_needed != is_needed) {
      link.received = received;
      link.is_needed = is_needed;
      link.is_owed = false;
      link.silence = 0;
    }
    if (!was_read) return;
    if (!link.is_owed) {
      tell_coordinator_(
          encode(topic::link_query, link_query{meter.communicator, meter.channel, rank_, meter.peer,
                                               link.received, false, is_needed}));
    } else if (++link.silence == beat_.limit) {
      on_cut_(history, history.rank_of(meter.peer));
    }
  }

  int rank_;
  const heartbeat& beat_;
  const history_store<>& histories_;
  std::function<void(const std::string&)> tell_coordinator_;
  std::function<void(const call_history&, int)> on_cut_;
  int_map<std::uint64_t, int_map<std::uint64_t, watched>> links_;  ///< By communicator first.
};

}  // namespace coll::detail
