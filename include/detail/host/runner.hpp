#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "../../coll/policies/barrier.hpp"
#include "../base/aligned_buffer.hpp"
#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../call/frame_builder.hpp"
#include "../call/signing.hpp"
#include "../channel/peer_channels.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/call_state.hpp"
#include "backend.hpp"
#include "schedule_rewrites.hpp"
#include "slice_pipeline.hpp"
#include "stager.hpp"
#include "transfer.hpp"

namespace coll::detail {

/// Runs a communicator's collectives on the calling thread.
class host_runner {
 public:
  explicit host_runner(call_state& state)
      : state_(state),
        peers_(state),
        transfer_(peers_, facts_.size),
        lender_(state, peers_, transfer_),
        backend_(state, peers_, transfer_, lender_),
        pipeline_(state, peers_, backend_) {}

  [[gnu::always_inline]] void run(const host_call& call) {
    const call_form& form = call.type.form;
    // Only the thread that has claimed the communicator may read the schedules.
    if (!state_.try_claim()) [[unlikely]] {
      refuse_entry(call);
    }
    const call_claim claim(state_);
    const cached_schedule* const known = schedules_.find(call);
    if (known == nullptr || !known->admits(call.given)) [[unlikely]] {
      return run_afresh(call, known);
    }
    const std::uint64_t hash = state_.history().record({.kind = &form.kind,
                                                        .count = known->count,
                                                        .digest = known->digest,
                                                        .root = call.given.root,
                                                        .line = call.where.line,
                                                        .file = call.where.file},
                                                       known->hash);
    try {
      const progress made =
          known->pair.is_inline ? try_inline(call, *known, hash) : progress::unsent;
      if (made != progress::done) run_again(call, *known, hash, made == progress::sent);
    } catch (...) {
      abandon_call();
      throw;
    }
  }

  /// No call may be running.
  void retune(std::shared_ptr<const tuning_table> table) {
    state_.choices().use(std::move(table));
    schedules_.clear();
  }

  void hang_up() {
    schedules_.clear();
    peers_.hang_up();
  }

 private:
  using progress = shm_queue::progress;

  [[noreturn, gnu::cold, gnu::noinline]] void refuse_entry(const host_call& call) const {
    const call_shape shape = shape_of(state_, call.type.form, call.given, false);
    state_.refuse_entry(sign(call.type.form, shape, call.given, call.where));
  }

  [[gnu::always_inline]] void open_call(const host_call& call, std::uint64_t hash, bool oversized) {
    if (call.type.prepare != nullptr) call.type.prepare(call.op);
    peers_.begin(call.type.form, call.given, hash, call.timeout, oversized);
    calls_ahead_ = call.type.form.rules.synchronises() ? 0 : calls_ahead_ + 1;
    if (calls_ahead_ > most_calls_ahead) [[unlikely]] {
      catch_up(oversized);
    }
  }

  /// The call is opened only if this leaves something to do.
  progress try_inline(const host_call& call, const cached_schedule& known, std::uint64_t hash) {
    calls_ahead_ = 0;  // Such a call synchronises the ranks.
    return known.first.peer->queue.try_exchange(
        hash, known.first.in(call.given),
        [&](const std::byte* theirs) { combine_with(theirs, call, known); });
  }

  /// `has_sent` says that the first message has gone.
  [[gnu::noinline, gnu::flatten]] void run_again(const host_call& call,
                                                 const cached_schedule& known, std::uint64_t hash,
                                                 bool has_sent) {
    const first_message& first = known.first;
    const bool is_unsent = !has_sent && first.peer != nullptr && !try_send(first, call.given, hash);
    open_call(call, hash, false);
    if (known.pair.applies) {
      reduce_with_peer(call, known, is_unsent);
    } else {
      if (is_unsent) peers_.send(*first.peer, first.in(call.given));
      call.type.form.rules.cut == cutting::pairs ? replay_pairs(call, known) : replay(call, known);
    }
    peers_.finish();
  }

  [[gnu::always_inline]] void replay(const host_call& call, const cached_schedule& known) {
    const bool lends = known.may_lend && begin_lending(call, known);
    const bool streaming = known.streams && may_stream(call);
    transfer_.begin_call(call.type.with, call.op, known.divisor, scratch_.data(), streaming);
    const std::span lead(known.words.data(), known.lead_length);
    const std::span last(lead.data() + lead.size(), known.length - lead.size());
    std::size_t done = 0;
    const auto move = [&] {
      transfer_.move_to(call.given.input.data + (known.input_bytes == 0 ? 0 : done),
                        call.given.output.data + (known.output_bytes == 0 ? 0 : done));
    };
    if (const leading_copy& copy = known.copy; copy.bytes != 0) {
      move();
      transfer_.keep(copy.to, transfer_.address(copy.from), copy.bytes);
    }
    if (lends && streaming) lender_.copy_ahead(lead, known.lead_slices, known.stride);
    for (std::size_t left = known.lead_slices; left > 0; --left, done += known.stride) {
      move();
      lends ? lend(lead) : stager_.play(lead, left > 1 ? lead : last, known.stride);
    }
    move();
    lends ? lend(last) : transfer_.play(last.data(), last.data() + last.size());
    if (streaming) finish_streaming();
  }

  /// Before the call is open. The message must not overtake the barrier of catch_up().
  bool try_send(const first_message& first, const arguments& given, std::uint64_t hash) const {
    shm_queue& queue = first.peer->queue;
    if (calls_ahead_ == most_calls_ahead || !queue || !queue.has_room(first.bytes)) return false;
    queue.write(first.in(given));
    queue.post(hash, first.bytes);
    return true;
  }

  void reduce_with_peer(const host_call& call, const cached_schedule& known, bool is_unsent) {
    channel& peer = *known.first.peer;
    if (!is_unsent && awaiting_buffer_pays()) await_stores();
    combine_with(is_unsent ? peers_.exchange(peer, known.first.in(call.given))
                           : peers_.borrow(peer, known.first.bytes),
                 call, known);
    peers_.release(peer);
  }

  static void combine_with(const std::byte* theirs, const host_call& call,
                           const cached_schedule& known) {
    if (known.first.bytes == 0) return;  // A barrier has no operator.
    const std::byte* const own = call.given.input.data + known.pair.own_offset;
    std::byte* const out = call.given.output.data;
    const bool is_peer_first = known.pair.is_peer_first;
    call.type.with.combine(is_peer_first ? theirs : own, is_peer_first ? own : theirs, out, out,
                           known.first.bytes, call.op);
  }

  [[gnu::noinline]] bool begin_lending(const host_call& call, const cached_schedule& known) {
    transfer_.move_to(call.given.input.data, call.given.output.data);
    return lender_.begin(
        call.given, call.type.form.element,
        {known.words.data(), known.lead_slices > 0 ? known.lead_length : known.length},
        known.streams);
  }

  [[gnu::noinline]] void lend(std::span<const schedule_word> steps) {
    lender_.play(steps.data(), steps.data() + steps.size());
  }

  /// It is one slice, so each step moves a whole block, whose length its message must carry.
  [[gnu::noinline]] void replay_pairs(const host_call& call, const cached_schedule& known) {
    transfer_.begin_call(call.type.with, call.op, known.divisor, scratch_.data(), false);
    transfer_.move_to(call.given.input.data, call.given.output.data);
    for (const schedule_word* step = known.words.data();
         step != known.words.data() + known.length;) {
      const schedule_word* const next = next_step(step);
      peers_.sign_length(step->heading.bytes);
      transfer_.play(std::exchange(step, next), next);
    }
  }

  [[gnu::noinline]] void run_afresh(const host_call& call, const cached_schedule* unfit) {
    const call_form& form = call.type.form;
    const call_shape shape = shape_of(state_, form, call.given, false);
    const detail::call made = sign(form, shape, call.given, call.where);
    const std::uint64_t hash = state_.history().record(made, made.hash());
    const frame buffers = frame_builder(state_, form.rules, call.given, form.element).build();
    const plan promised = call.type.plan_for(shape);
    const bool keeps_elements = form.rules.reduces() || form.kind.clear_padding != nullptr;
    const std::size_t element = keeps_elements ? form.element : 1;
    const slicing cuts = slice_on_host(buffers, shape, promised, element, !form.rules.uneven,
                                       facts_.prefers_long_messages && form.rules.synchronises());
    const bool oversized = cuts.longest_message > message_capacity;
    const int divisor = call.type.with.averages && promised.folds_once ? facts_.size : 1;
    const bool streams = shape.hosts == 1 && fills_cache(form.rules, buffers) && streaming_pays();
    const bool is_sliced = cuts.slices(buffers) > 1;
    // The slices of blocks that differ in length are not alike.
    const bool repeats = !oversized && !(form.rules.uneven && is_sliced) && buffers.init == nullptr;
    const bool overlaps = repeats && overlaps_slices(shape, promised) && is_sliced;
    const bool may_lend = !form.rules.reduces() && buffers.bytes >= shortest_lent(buffers.cut);
    try {
      open_call(call, hash, oversized);
      may_lend ? lender_.begin(call.given, form.element) : lender_.clear();
      backend_.is_one_way = !form.rules.synchronises();
      if (overlaps) list_steps(call, shape, buffers, cuts, promised);
      prepare_scratch(buffers, cuts, form.element);
      transfer_.make_room(call.type.with);
      transfer_.begin_call(call.type.with, call.op, divisor, scratch_.data(),
                           streams && may_stream(call));
      cached_schedule* const draft = repeats && !overlaps ? &schedules_.draft(unfit) : nullptr;
      if (overlaps) {
        run_listed_steps(call, shape, buffers, cuts, divisor);
      } else if (run_policy(call, shape, buffers, cuts, divisor, draft) &&
                 finish_steps(call, *draft, !is_sliced && !may_lend)) {
        describe_buffers(call, buffers, *draft);
        draft->hash = made.hash();
        draft->count = made.count;
        draft->digest = made.digest;
        draft->stride = cuts.stride;
        draft->lead_slices = cuts.slices(buffers) - 1;
        draft->divisor = divisor;
        draft->streams = streams;
        draft->may_lend = may_lend;
        if (shape.hosts == 1) extract_leading_copy(*draft);
        schedules_.keep(call);
      }
      if (streams) finish_streaming();
      peers_.finish();
    } catch (...) {
      abandon_call();
      throw;
    }
  }

  /// Over each slice of the buffers. Returns whether `draft` has all the steps.
  bool run_policy(const host_call& call, const call_shape& shape, const frame& buffers,
                  const slicing& cuts, int divisor, cached_schedule* draft) {
    const bool divides_after = must_divide(call, buffers, divisor);
    open_window(shape, buffers, cuts);
    // An empty buffer is one empty slice: its messages still carry the signature.
    const std::size_t last = cuts.slices(buffers) - 1;
    for (std::size_t slice = 0; slice <= last; ++slice) {
      const bool records = slice == 0 || slice == last;
      backend_.move_to(slice * cuts.stride, records ? draft : nullptr);
      verbs<step_sink> p(backend_, facts_.rank, shape, buffers, cuts.parts, cuts.layer_bytes != 0);
      call.type.policy(p);
      if (divides_after) backend_.divide(place_of(p.output()));
      if (records && !backend_.is_recording()) draft = nullptr;
      if (draft != nullptr && slice != last) draft->lead_length = draft->length;
    }
    return draft != nullptr;
  }

  void open_window(const call_shape& shape, const frame& buffers, const slicing& cuts) {
    const int* const order = state_.hosts(shape.ordered).view().order;
    backend_.window().begin(buffers, cuts, facts_.size, order, scratch_.data());
  }

  /// Whether the policy leaves sums in this rank's output, which `avg` has still to divide.
  [[nodiscard]] bool must_divide(const host_call& call, const frame& buffers, int divisor) const {
    return call.type.with.averages && divisor != facts_.size &&
           buffers.output.holds != holding::none;
  }

  /// Gives the pipeline the policy's steps, and makes room for the scratch of all its slices.
  void list_steps(const host_call& call, const call_shape& shape, const frame& buffers,
                  const slicing& cuts, const plan& promised) {
    pipeline_.begin(promised);
    verbs<step_sink> p(pipeline_, facts_.rank, shape, buffers, cuts.parts, cuts.layer_bytes != 0);
    call.type.policy(p);
    listed_output_ = place_of(p.output());
    scratch_.grow(pipeline_.scratch_bytes(cuts));
  }

  void run_listed_steps(const host_call& call, const call_shape& shape, const frame& buffers,
                        const slicing& cuts, int divisor) {
    open_window(shape, buffers, cuts);
    pipeline_.run(cuts.slices(buffers), scratch_.data(), [&] {
      if (must_divide(call, buffers, divisor)) backend_.divide(listed_output_);
    });
  }

  /// Returns whether the draft can be kept. A short call has one slice, and lends nothing.
  bool finish_steps(const host_call& call, cached_schedule& draft, bool is_short) const {
    const call_rules& rules = call.type.form.rules;
    if (is_short && call.type.prepare == nullptr && rules.cut != cutting::pairs)
      extract_first_message(draft);
    if (transfer_.can_combine() || draft.first.bytes == 0)
      find_pair_reduction(draft, rules.synchronises() && !facts_.crowded);
    return !rules.uneven || draft.add_blocks_of(call.given);
  }

  void describe_buffers(const host_call& call, const frame& buffers, cached_schedule& draft) const {
    const std::size_t element = call.type.form.element;
    const std::uintptr_t own = static_cast<std::size_t>(facts_.rank) * buffers.bytes;
    const holding in = buffers.input.holds;
    const holding out = buffers.output.holds;
    draft.input_bytes = in == holding::none ? 0 : call.given.input.size * element;
    draft.output_bytes = out == holding::none ? 0 : call.given.output.size * element;
    draft.in_place_gap = (out == holding::own ? own : 0) - (in == holding::own ? own : 0);
    // These blocks have been checked at this distance, whatever it is.
    if (call.type.form.rules.uneven)
      draft.in_place_gap = address_of(call.given.output.data) - address_of(call.given.input.data);
  }

  /// Call while handling an exception that is leaving a call. Peers must not wait for the rest.
  [[gnu::cold, gnu::noinline]] void abandon_call() {
    peers_.revoke();
    try {
      throw;
    } catch (const std::bad_alloc&) {
      state_.refuse(errc::resource, "ran out of memory");
    } catch (const std::exception& thrown) {
      state_.report_own_fault(errc::aborted,
                              concat("left a call by an exception: ", thrown.what()));
    } catch (...) {
      state_.report_own_fault(errc::aborted, "left a call by an exception");
      throw;
    }
  }

  void prepare_scratch(const frame& buffers, const slicing& cuts, std::size_t element) {
    if (cuts.layer_bytes == 0) return;
    scratch_.grow(scratch_layers * larger(cuts.layer_bytes, message_capacity));
    const std::size_t bytes =
        buffers.init == nullptr ? 0 : smaller(buffers.bytes, cuts.layer_bytes);
    for (std::size_t at = 0; at < bytes; at += element)
      copy_bytes(scratch_.data() + at, buffers.init, element);
  }

  [[nodiscard]] bool fills_cache(const call_rules& rules, const frame& buffers) const {
    const bool is_divided = buffers.cut == cutting::divided;
    const bool is_wide = !is_divided && buffers.output.holds == holding::all;
    const std::size_t output =
        buffers.bytes * (is_wide ? static_cast<std::size_t>(facts_.size) : 1);
    const data_flow kind = rules.synchronises()             ? data_flow::two_way
                           : is_divided && !rules.reduces() ? data_flow::broadcast
                                                            : data_flow::one_way;
    return output >= shortest_streamed(facts_.cache_bytes, facts_.size, kind);
  }

  /// A reduction in place has just read the lines that it writes.
  static bool may_stream(const host_call& call) {
    return call.type.with.fold == nullptr || call.given.input.data != call.given.output.data;
  }

  /// A barrier within the current call. Its steps are kept, but for an oversized call's, which go
  /// by other links.
  [[gnu::noinline]] void catch_up(bool oversized) {
    calls_ahead_ = 0;
    static constexpr reducer none;
    const frame nothing{};
    const slicing cuts{1, 1, 0, 0, facts_.size};
    const call_shape shape{.ranks = facts_.size};
    transfer_.begin_call(none, nullptr, 1, scratch_.data(), false);
    if (barrier_.length != 0 && !oversized)
      return transfer_.play(barrier_.words.data(), barrier_.words.data() + barrier_.length);
    open_window(shape, nothing, cuts);
    backend_.move_to(0, oversized ? nullptr : &barrier_);
    verbs<step_sink> p(backend_, facts_.rank, shape, nothing, cuts.parts, false);
    apply_policy<barrier_policy<butterfly>>(p);
    backend_.move_to(0, nullptr);
  }

  call_state& state_;
  const job_facts& facts_ = state_.facts();
  peer_channels peers_;
  host_transfer transfer_;
  lender lender_;
  stager stager_{peers_, transfer_};
  host_backend backend_;
  slice_pipeline pipeline_;
  place listed_output_{};
  schedule_cache schedules_;
  aligned_buffer scratch_;
  int calls_ahead_ = 0;
  cached_schedule barrier_{};
};

}  // namespace coll::detail
