#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "../base/cpu.hpp"
#include "../state/call_state.hpp"
#include "../state/job.hpp"
#include "message_stream.hpp"
#include "outbox.hpp"
#include "padding_filter.hpp"
#include "peer_wait.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// All that a communicator holds for one peer.
struct channel {
  channel(int rank, int peer_rank, std::unique_ptr<any_link> opened)
      : peer(peer_rank), link(std::move(opened)), stream(*link) {
    if (link->memory().empty()) {
      stream.prepare();
    } else {
      queue = shm_queue(link->memory(), rank < peer);
    }
  }

  shm_queue queue;
  int peer;
  std::unique_ptr<any_link> link;
  message_stream stream;
  bool has_offered = false;   ///< This rank has sent the peer its outbox.
  bool reads_outbox = false;  ///< The message that is being written for it is there.
  std::shared_ptr<mapping> peer_outbox;
};

/// Blocking, checked messages between this rank and its peers, over whichever link each pair has.
/// All of the host's waiting happens here.
class peer_channels {
 public:
  explicit peer_channels(const call_state& state)
      : state_(state),
        rank_(state.facts().rank),
        spins_(state.facts().crowded ? 0 : 256),
        channels_(static_cast<std::size_t>(state.facts().size)) {
    backlogged_.reserve(channels_.size());
  }

  /// `oversized` says that a message may outgrow a shared-memory queue, so the call goes by stream
  /// alone.
  void begin(const call_kind& kind, std::uint64_t signature, seconds timeout, bool oversized) {
    kind_ = &kind;
    signature_ = signature;
    block_bytes_.reset();
    deadline_ = deadline(timeout);
    oversized_ = oversized;
  }

  /// The next messages are pieces of a block whose length only the two ends know, so they carry it.
  void sign_length(std::size_t block_bytes) {
    signature_ += block_bytes - block_bytes_.value_or(0);
    block_bytes_ = block_bytes;
  }

  /// No byte stays behind when a call returns: the caller may not be back for a long time.
  void finish() {
    if (!backlogged_.empty()) [[unlikely]] {
      drain();
    }
  }

  channel& channel_to(int peer) {
    const auto index = static_cast<std::size_t>(peer);
    if (channels_[index]) [[likely]] {
      return *channels_[index];
    }
    return open(peer);
  }

  [[nodiscard]] bool in_memory(const channel& with) const { return with.queue && !oversized_; }

  /// Whether a message has begun to arrive, or there is room for any.
  bool is_ready(channel& with, net::direction way) {
    if (way == net::direction::receive)
      return in_memory(with) ? with.queue.has_message() : with.stream.has_message();
    return in_memory(with) ? with.queue.has_room(message_capacity)
                           : with.stream.has_room(message_capacity);
  }

  /// Waits for the next message and lends it until release(). From a stream it is read
  /// straight to `landing`, if that is given.
  [[gnu::always_inline]] const std::byte* take(channel& from, std::size_t bytes,
                                               std::byte* landing = nullptr) {
    return in_memory(from) ? borrow(from, bytes) : read(from, bytes, landing);
  }

  /// The same for a channel in memory.
  [[gnu::always_inline]] const std::byte* borrow(channel& from, std::size_t bytes) {
    await(from, net::direction::receive, [&from] { return from.queue.has_message(); });
    const std::byte* const data =
        from.queue.take(signature_, bytes, [&] { return map_outbox(from); });
    if (data == nullptr) [[unlikely]] {
      reject(from, from.queue.next_signature());
    }
    return data;
  }

  void release(channel& from) const {
    if (in_memory(from)) from.queue.release();
  }

  /// For a channel in memory: waits for room, and returns where to write before post().
  [[gnu::always_inline]] std::byte* reserve(channel& to, std::size_t bytes) {
    await(to, net::direction::send, [&to, bytes] { return to.queue.has_room(bytes); });
    return to.queue.reserve(bytes);
  }

  void post(channel& to, std::size_t bytes) const { to.queue.post(signature_, bytes); }

  /// For a message to several channels in memory: waits for room in one, and returns where to write
  /// that one's own copy; or else null, if the peer will read it from `shared`, which may be null.
  [[gnu::noinline]] std::byte* reserve_among_several(channel& to, std::size_t bytes,
                                                     const std::byte* shared) {
    to.reads_outbox = shared != nullptr && to.queue.peer_maps_outbox();
    if (to.reads_outbox) {
      await(to, net::direction::send, [&to] { return to.queue.has_room(0); });
      return nullptr;
    }
    std::byte* const own = reserve(to, bytes);
    if (shared != nullptr && !to.has_offered && to.link->send_file(outbox_.file())) {
      to.has_offered = true;
      to.queue.add_offer();
    }
    return own;
  }

  /// Where to write a message once for several peers, or null.
  std::byte* reserve_shared() {
    return outbox_.open(*state_.owner(), channels_.size()) ? outbox_.reserve() : nullptr;
  }

  void post_among_several(channel& to, std::size_t bytes) {
    std::exchange(to.reads_outbox, false) ? outbox_.post(to.queue, signature_, bytes)
                                          : post(to, bytes);
  }

  /// For any channel. `data` is free again on return.
  [[gnu::always_inline]] void send(channel& to, std::span<const std::byte> data) {
    if (!in_memory(to)) return write(to, data);
    copy_bytes(reserve(to, data.size()), data.data(), data.size());
    post(to, data.size());
  }

  /// For a channel that is not in memory.
  [[gnu::noinline]] void write(channel& to, std::span<const std::byte> data) {
    flush();
    if (!to.stream.has_room(data.size()))
      stall(to, net::direction::send, [&] { return to.stream.has_room(data.size()); });
    const bool was_listed = to.stream.has_backlog();
    to.stream.send(signature_, padding_.apply(*kind_, data));
    if (!was_listed && to.stream.has_backlog()) backlogged_.push_back(&to);
  }

  /// Closes every link.
  void hang_up() {
    backlogged_.clear();
    outbox_ = {};
    for (std::unique_ptr<channel>& each : channels_) each.reset();
  }

  /// A reference to a predicate, so that there is one copy of the slow path.
  class condition {
   public:
    template <class F>
    condition(const F& test)
        : object_(&test), call_([](const void* f) { return (*static_cast<const F*>(f))(); }) {}
    bool operator()() const { return call_(object_); }

   private:
    const void* object_;
    bool (*call_)(const void*);
  };

  /// Waits for a peer until `ready`. With `has_others`, other links may make that true too.
  [[gnu::noinline]] void stall(channel& with, net::direction way, condition ready,
                               bool has_others = false) {
    using enum trace_event::kind;
    const traced_wait traced(state_.trace(), state_.history(),
                             way == net::direction::receive ? wait_for_data : wait_for_link,
                             with.peer);
    peer_wait pace(state_, deadline_, with.peer);
    // A stream's `ready` consumes the message, so it is never asked again once it has said yes.
    for (flush(); !ready(); flush()) {
      std::optional<std::chrono::microseconds> nap = pace.pass();
      if (!nap) continue;
      if (with.link->closed()) {
        flush();
        if (ready()) return;
        state_.report_loss(with.peer, {state_.history().calls()}, "the link has closed");
        state_.throw_failure();
      }
      // Only one link can wake a sleeper, so a backlog on another has to be polled.
      const bool wakes_for_backlog = way == net::direction::send && !in_memory(with);
      if (has_others || backlogged_.size() > (wakes_for_backlog ? 1U : 0U))
        nap = std::min(*nap / 8, std::chrono::microseconds(1000));
      if (in_memory(with)) {
        with.queue.sleep_unless(ready, *nap);
      } else {
        with.link->wait(way, *nap);
      }
    }
  }

 private:
  template <class Ready>
  void await(channel& with, net::direction way, const Ready& ready) {
    for (int spins = spins_; !ready(); --spins) {
      if (spins == 0) return stall(with, way, ready);
      pause_processor();
    }
  }

  [[gnu::noinline]] void drain() {
    while (!backlogged_.empty()) {
      channel& to = *backlogged_.back();
      stall(to, net::direction::send, [&] { return !to.stream.has_backlog(); });
      flush();
    }
  }

  void flush() {
    std::size_t kept = 0;
    for (channel* each : backlogged_) {
      each->stream.flush();
      if (each->stream.has_backlog()) backlogged_[kept++] = each;
    }
    backlogged_.resize(kept);
  }

  [[gnu::noinline]] std::byte* read(channel& from, std::size_t bytes, std::byte* landing) {
    std::byte* const data = landing != nullptr ? landing : from.stream.inbox(bytes);
    const auto arrived = [&] {
      const message_stream::progress result = from.stream.receive(signature_, {data, bytes});
      if (result == message_stream::progress::unexpected)
        reject(from, from.stream.last_signature());
      return result == message_stream::progress::done;
    };
    if (!arrived()) stall(from, net::direction::receive, arrived);
    return data;
  }

  [[gnu::cold, gnu::noinline]] channel& open(int peer) {
    std::unique_ptr<channel>& slot = channels_[static_cast<std::size_t>(peer)];
    slot = std::make_unique<channel>(
        rank_, peer,
        open_link(state_, deadline_, peer, state_.history().id(), [this] { flush(); }));
    return *slot;
  }

  /// Null if this process cannot map it. The peer then goes on copying.
  [[gnu::cold, gnu::noinline]] const std::byte* map_outbox(channel& from) const {
    try {
      const descriptor file = from.link->receive_file();
      if (file) from.peer_outbox = state_.owner()->map(file, shm_queue::outbox_bytes);
    } catch (const std::system_error&) {
      return nullptr;
    }
    return from.peer_outbox ? from.peer_outbox->bytes.data() : nullptr;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void reject(const channel& from,
                                                     std::uint64_t signature) const {
    const call_position at{state_.history().calls()};
    const std::uint64_t theirs = signature - signature_ + block_bytes_.value_or(0);
    // The signature of another call is almost surely too far off to pass for a length.
    if (block_bytes_ && signature != signature_ && theirs < std::uint64_t{1} << 48) {
      state_.report_unpaired(from.peer, at, concat(*block_bytes_, " bytes"), concat(theirs));
    } else {
      state_.report_unexpected(from.peer, at);
    }
    state_.throw_failure();
  }

  const call_state& state_;
  int rank_;
  int spins_;  ///< Polls before the first look at the clock.
  bool oversized_ = false;
  const call_kind* kind_ = nullptr;
  std::uint64_t signature_ = 0;
  std::optional<std::size_t> block_bytes_;
  deadline deadline_;
  std::vector<std::unique_ptr<channel>> channels_;
  std::vector<channel*> backlogged_;
  padding_filter padding_;
  outbox outbox_;
};

}  // namespace coll::detail
