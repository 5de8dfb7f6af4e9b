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

#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../call/call_form.hpp"
#include "../state/call_state.hpp"
#include "../state/job.hpp"
#include "channel.hpp"
#include "outbox.hpp"
#include "padding_filter.hpp"
#include "peer_wait.hpp"

namespace coll::detail {

/// Blocking, checked messages between this rank and its peers, over whichever link each pair has.
/// All of the host's waiting happens here.
class peer_channels {
 public:
  explicit peer_channels(const call_state& state)
      : state_(state),
        rank_(state.facts().rank),
        is_crowded_(state.facts().crowded),
        channels_(static_cast<std::size_t>(state.facts().size)) {
    sending_.reserve(channels_.size());
  }

  /// `oversized` says that a message may outgrow a shared-memory queue, so the call goes by stream
  /// alone. `form` and `given` must last until the call ends.
  void begin(const call_form& form, const arguments& given, std::uint64_t signature,
             seconds timeout, bool oversized) {
    form_ = &form;
    given_ = &given;
    signature_ = signature;
    block_bytes_.reset();
    deadline_.restart(timeout);
    oversized_ = oversized;
  }

  /// The next messages are pieces of a block whose length only the two ends know, so they carry it.
  void sign_length(std::size_t block_bytes) {
    signature_ += block_bytes - block_bytes_.value_or(0);
    block_bytes_ = block_bytes;
  }

  /// No byte stays behind when a call returns: the caller may not be back for a long time.
  void finish() {
    if (!sending_.empty() || has_loans_) [[unlikely]] {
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

  [[nodiscard]] bool has_zero_copy() const { return has_zero_copy_; }

  /// Whether a message of this length is moved by the link from and to where it lies.
  [[nodiscard]] bool goes_in_place(channel& with, std::size_t bytes) const {
    return with.stream.is_long(bytes) && !with.queue && !oversized_ && is_registered(with);
  }

  /// Whether a link may still read any of this memory, so that it must not be written.
  [[nodiscard]] bool is_being_sent(std::span<const std::byte> memory) const {
    return std::ranges::any_of(sending_,
                               [&](const channel* each) { return each->stream.reads(memory); });
  }

  /// Waits until it is not.
  [[gnu::noinline]] void reclaim(std::span<const std::byte> memory) {
    for (std::size_t at = 0; at < sending_.size();) {
      channel& to = *sending_[at++];
      if (!to.stream.reads(memory)) continue;
      stall(to, net::direction::send, [&] { return !to.stream.reads(memory); });
      at = 0;
    }
  }

  /// Call before an exception leaves a call, whose buffers the links may still be using.
  void revoke() noexcept {
    for (const std::unique_ptr<channel>& each : channels_) {
      if (!each) continue;
      each->loans.revoke();
      each->link->revoke();
    }
  }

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

  /// Like take() for a stream, but it waits for nothing. Before each part of the message is used,
  /// await_start() must have said that it is there.
  const std::byte* begin_read(channel& from, std::size_t bytes) {
    from.arrived = 0;
    read_more(from, bytes);
    return from.stream.inbox(bytes);
  }

  /// Waits for the first `needed` bytes of that message.
  void await_start(channel& from, std::size_t bytes, std::size_t needed) {
    const auto is_there = [&] {
      return from.arrived >= needed || read_more(from, bytes) >= needed;
    };
    if (!is_there()) stall(from, net::direction::receive, is_there);
  }

  /// The same as take(), for a channel in memory.
  [[gnu::always_inline]] const std::byte* borrow(channel& from, std::size_t bytes) {
    await(from, net::direction::receive, [&from] { return from.queue.has_message(); });
    const std::byte* const data =
        from.queue.take(signature_, bytes, [&](const auto& to) { return resolve(from, to); });
    if (data == nullptr) [[unlikely]] {
      reject(from, from.queue.next_signature());
    }
    return data;
  }

  /// Call when a message has been read, before anything of it is passed on.
  void confirm(channel& from) {
    if (from.loans.is_borrowing() && !from.loans.end_reading()) await_failure(from);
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
    to.reads_outbox = shared != nullptr && to.loans.can_lend(outbox_.segment());
    if (to.reads_outbox) {
      await(to, net::direction::send, [&to] { return to.queue.has_room_for_loan(); });
      return nullptr;
    }
    std::byte* const own = reserve(to, bytes);
    if (shared != nullptr) to.loans.offer(outbox_.segment());
    return own;
  }

  /// Where to write a message once for several peers, or null.
  std::byte* reserve_shared() {
    return outbox_.open(*state_.owner(), channels_.size()) ? outbox_.reserve() : nullptr;
  }

  void post_among_several(channel& to, std::size_t bytes) {
    std::exchange(to.reads_outbox, false) ? outbox_.post(to, signature_, bytes) : post(to, bytes);
  }

  /// For any channel. `data` must be reclaimed before it is written.
  [[gnu::always_inline]] void send(channel& to, std::span<const std::byte> data) {
    if (!in_memory(to)) return write(to, data, true);
    await(to, net::direction::send,
          [&to, bytes = data.size()] { return to.queue.has_room(bytes); });
    to.queue.write(data);
    post(to, data.size());
  }

  /// For a channel in memory. `data` must not be written until the call has finished.
  void lend(channel& to, std::span<const std::byte> data, const shared_segment& from) {
    if (!to.loans.can_lend(from)) {
      copy_bytes(reserve(to, data.size()), data.data(), data.size());
      to.loans.offer(from);
      return post(to, data.size());
    }
    await(to, net::direction::send, [&to] { return to.queue.has_room_for_loan(); });
    to.loans.lend(signature_, data, from);
    has_loans_ = true;
  }

  /// For a channel that is not in memory. `data` is free again on return, unless it `is_kept`
  /// until it has been reclaimed or the call has finished.
  [[gnu::noinline]] void write(channel& to, std::span<const std::byte> data, bool is_kept) {
    flush();
    if (!to.stream.has_room(data.size()))
      stall(to, net::direction::send, [&] { return to.stream.has_room(data.size()); });
    const bool was_listed = to.stream.is_sending();
    const std::span<const std::byte> body = padding_.apply(form_->kind, data);
    to.stream.send(
        signature_, body,
        is_kept && goes_in_place(to, data.size()) && body.data() == data.data() && !swaps());
    if (!was_listed && to.stream.is_sending()) sending_.push_back(&to);
  }

  /// As send() and then take(), for a call's first message. It is inlined, since each return that
  /// follows a system call is mispredicted.
  [[gnu::always_inline]] const std::byte* exchange(channel& with, std::span<const std::byte> data) {
    if (in_memory(with)) {
      send(with, data);
      return borrow(with, data.size());
    }
    with.stream.send(signature_, padding_.apply(form_->kind, data), false);
    if (with.stream.is_sending()) sending_.push_back(&with);
    std::byte* const theirs = with.stream.inbox(data.size());
    for (int polls = sending_.empty() ? polls_ / 8 : 0; polls > 0; --polls) {
      if (try_read(with, {theirs, data.size()})) return theirs;
      for (int left = pauses_; left > 0; --left) pause_processor();
    }
    return read(with, data.size(), theirs);
  }

  /// Closes every link.
  void hang_up() {
    sending_.clear();
    outbox_ = {};
    for (std::unique_ptr<channel>& each : channels_) each.reset();
  }

  /// Waits for a peer until `ready`. With `has_others`, other links may make that true too.
  [[gnu::noinline]] void stall(channel& with, net::direction way, predicate_ref ready,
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
      // Only one link can wake a sleeper, so a send on another has to be polled.
      const bool wakes_for_send = way == net::direction::send && !in_memory(with);
      if (has_others || sending_.size() > (wakes_for_send ? 1U : 0U))
        nap = std::min(*nap / 8, std::chrono::microseconds(1000));
      if (in_memory(with)) {
        with.queue.sleep_unless(ready, *nap);
      } else {
        with.link->wait(way, *nap);
      }
    }
  }

 private:
  /// Whether the call receives into what it has just sent, which must then be copied.
  [[nodiscard]] bool swaps() const {
    return form_->rules.gives == meaning::transposed && given_->input.data == given_->output.data;
  }

  [[gnu::noinline]] bool is_registered(channel& with) const {
    const std::uint64_t call = state_.history().calls();
    if (std::exchange(with.registered_for, call) == call) return with.is_registered;
    const auto takes = [&](const arguments::side& buffer) {
      const std::size_t bytes = buffer.size * form_->element;
      return !with.stream.is_long(bytes) || with.link->try_register({buffer.data, bytes});
    };
    return with.is_registered = takes(given_->input) && takes(given_->output);
  }

  template <class Ready>
  void await(channel& with, net::direction way, const Ready& ready) {
    for (int polls = polls_; !ready(); --polls) {
      if (polls == 0) return stall(with, way, ready);
      is_crowded_ ? yield_processor() : pause_processor();
    }
  }

  [[gnu::noinline]] void drain() {
    while (!sending_.empty()) {
      channel& to = *sending_.back();
      stall(to, net::direction::send, [&] { return !to.stream.is_sending(); });
      flush();
    }
    if (!std::exchange(has_loans_, false)) return;
    for (const std::unique_ptr<channel>& each : channels_) {
      if (each) await(*each, net::direction::send, [&each] { return !each->loans.is_lending(); });
    }
  }

  void flush() {
    std::size_t kept = 0;
    for (channel* each : sending_) {
      each->stream.flush();
      if (each->stream.is_sending()) sending_[kept++] = each;
    }
    sending_.resize(kept);
  }

  /// Returns whether the message is whole.
  bool try_read(channel& from, std::span<std::byte> into) const {
    const message_stream::progress result =
        from.stream.receive(signature_, into, goes_in_place(from, into.size()));
    if (result == message_stream::progress::unexpected) reject(from, from.stream.last_signature());
    return result == message_stream::progress::done;
  }

  std::size_t read_more(channel& from, std::size_t bytes) const {
    const bool is_whole = try_read(from, {from.stream.inbox(bytes), bytes});
    return from.arrived = is_whole ? bytes : from.stream.body_received(bytes);
  }

  [[gnu::noinline]] std::byte* read(channel& from, std::size_t bytes, std::byte* landing) {
    std::byte* const data = landing != nullptr ? landing : from.stream.inbox(bytes);
    const auto arrived = [&] { return try_read(from, {data, bytes}); };
    if (arrived()) return data;
    // Else stall() would at once ask the kernel again.
    if (is_crowded_ && polls_ != 0) yield_processor();
    stall(from, net::direction::receive, arrived);
    return data;
  }

  [[gnu::cold, gnu::noinline]] channel& open(int peer) {
    std::unique_ptr<channel>& slot = channels_[static_cast<std::size_t>(peer)];
    slot = std::make_unique<channel>(
        rank_, peer, open_link(state_, deadline_, peer, state_.history().id(), [this] { flush(); }),
        *state_.owner());
    has_zero_copy_ |= slot->stream.is_zero_copy();
    return *slot;
  }

  [[gnu::noinline]] const std::byte* resolve(channel& from, const shm_queue::reference& to) {
    const std::byte* const lent = from.loans.resolve(to);
    if (from.loans.is_borrowing() && !from.loans.begin_reading()) await_failure(from);
    return lent;
  }

  /// The peer has revoked a loan, so it has failed, and the monitor will say why.
  [[gnu::cold, gnu::noinline]] void await_failure(channel& from) {
    stall(from, net::direction::receive, [] { return false; });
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
  bool is_crowded_;
  /// Before the first look at the clock. A yield can take long enough for a trace to need it.
  int polls_ = !is_crowded_ ? 256 : state_.trace() == nullptr ? 4 : 0;
  /// Between two polls of a link in exchange(). On loopback, polling slows the peer's send: on Zen
  /// 3 by 1 to 5% of a short call, which is all that such a call over UCX has to spare against MPI.
  int pauses_ = state_.facts().is_one_machine && !is_crowded_ ? 80 : 0;
  bool oversized_ = false;
  bool has_zero_copy_ = false;
  bool has_loans_ = false;
  const call_form* form_ = nullptr;
  const arguments* given_ = nullptr;
  std::uint64_t signature_ = 0;
  std::optional<std::size_t> block_bytes_;
  deadline deadline_;
  std::vector<std::unique_ptr<channel>> channels_;
  std::vector<channel*> sending_;
  padding_filter padding_;
  outbox outbox_;
};

}  // namespace coll::detail
