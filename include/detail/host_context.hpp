#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "../coll/policies/barrier.hpp"
#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "call_queue.hpp"
#include "call_state.hpp"
#include "courier.hpp"
#include "host_backend.hpp"
#include "host_transfer.hpp"
#include "messenger.hpp"
#include "tuning.hpp"
#include "verbs.hpp"

namespace coll::detail {

/// All that the host needs to know of a call, beside its policy.
struct host_call {
  const call_scope& scope;
  const call_shape& shape;
  const frame& buffers;
  reducer with;
  std::size_t element;
  plan promised;
  bool averages;
  seconds timeout;
};

/// What a host communicator is made of.
class host_context {
 public:
  host_context(std::shared_ptr<job> owner, identity own)
      : state(std::move(owner), std::move(own)),
        post_(state),
        transfer_(post_, facts.size),
        backend_(state, post_, transfer_) {}
  host_context(const host_context&) = delete;
  host_context& operator=(const host_context&) = delete;

  /// It waits for no peer, so requests that are still running fail.
  ~host_context() {
    if (!queue.has_unfinished() && parcels.is_idle()) return;
    state.confess(errc::aborted, "destroyed its communicator before its requests had finished");
  }

  template <class Policy>
  static void run_policy(verbs<host_backend>& p) {
    detail::apply_policy<Policy>(p);
  }

  /// Plays a call's script, if there is one.
  [[gnu::always_inline]] bool replay(const call_scope& scope, const frame& buffers, reducer with,
                                     seconds timeout) {
    const script* const known = scripts_.find(script_cache::key_of(scope.made(), buffers.bytes));
    if (known == nullptr) [[unlikely]] {
      return false;
    }
    try {
      open_call(scope, timeout, false);
      transfer_.begin_call(with, known->divisor, buffers.input.data, buffers.output.data,
                           scratch_.data());
      backend_.play(known->words.data(), known->words.data() + known->length);
      post_.finish();
    } catch (...) {
      abandon_call();
      throw;
    }
    return true;
  }

  /// Runs a policy over each slice of the buffers.
  [[gnu::noinline]] void run(const host_call& call, void (*policy)(verbs<host_backend>&)) {
    const frame& buffers = call.buffers;
    const bool single =
        call.promised.sends_single_parts && buffers.init == nullptr;  // `init` is kept in scratch.
    const slicing cuts =
        slicing::of(buffers, facts.size, single, chunk_bytes(call.shape, call.promised),
                    call.element, cache_line);
    const bool oversized = cuts.longest_message > message_capacity;
    const int divisor = call.averages && call.promised.folds_once ? facts.size : 1;
    const bool divides_after =
        call.averages && divisor != facts.size && buffers.output.holds != holding::none;
    const bool streaming = streams(call);
    const bool repeats = cuts.slices(buffers) == 1 && !oversized && !streaming &&
                         buffers.cut != cutting::pairs && !buffers.input.table &&
                         !buffers.output.table && !buffers.init;
    const topology& hosts = state.hosts(call.shape.ordered).view();
    try {
      open_call(call.scope, call.timeout, oversized);
      prepare_scratch(buffers, cuts, call.element);
      transfer_.begin_call(call.with, divisor, buffers.input.data, buffers.output.data,
                           scratch_.data());
      transfer_.set_streaming(streaming);
      backend_.window().begin(buffers, cuts, facts.size, hosts.order(), scratch_.data());
      backend_.record(repeats ? &scripts_.draft(divisor) : nullptr);
      std::size_t done = 0;
      do {  // An empty buffer is one empty slice: its messages still carry the signature.
        backend_.window().move_to(done);
        verbs<host_backend> p(backend_, facts.rank, call.shape, hosts, buffers,
                              cuts.layer_bytes != 0);
        policy(p);
        if (divides_after) backend_.divide(place_of(p.output()));
        done += cuts.stride;
      } while (done < buffers.bytes);
      if (backend_.stop_recording())
        scripts_.keep(script_cache::key_of(call.scope.made(), buffers.bytes));
      if (streaming) finish_streaming();
      post_.finish();
    } catch (...) {
      abandon_call();
      throw;
    }
  }

  /// Call while handling an exception that is leaving a call. Peers must not wait for the rest.
  [[gnu::cold, gnu::noinline]] void abandon_call() const {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      state.refuse(errc::resource, "ran out of memory");
    } catch (const std::exception& thrown) {
      state.confess(errc::aborted, concat("left a call by an exception: ", thrown.what()));
    } catch (...) {
      state.confess(errc::aborted, "left a call by an exception");
      throw;
    }
  }

  [[gnu::noinline]] void await_queue(seconds timeout) {
    state.throw_if_failed();
    state.hurry(timeout);
    queue.drain();
    state.hurry(seconds::max());
  }

  /// Closes every link.
  void hang_up() {
    post_.hang_up();
    parcels.hang_up();
  }

  call_state state;
  const job_facts& facts = state.facts();

 private:
  [[gnu::always_inline]] void open_call(const call_scope& scope, seconds timeout, bool oversized) {
    post_.begin(scope.hash(), timeout, oversized);
    calls_ahead_ = scope.synchronises() ? 0 : calls_ahead_ + 1;
    if (calls_ahead_ > most_calls_ahead) [[unlikely]] {
      catch_up();
    }
  }

  void prepare_scratch(const frame& buffers, const slicing& cuts, std::size_t element) {
    if (cuts.layer_bytes == 0) return;
    scratch_.grow(scratch_layers * larger(cuts.layer_bytes, message_capacity));
    const std::size_t bytes =
        buffers.init == nullptr ? 0 : smaller(buffers.bytes, cuts.layer_bytes);
    for (std::size_t at = 0; at < bytes; at += element) {
      copy_bytes(scratch_.data() + at, buffers.init, element);
    }
  }

  /// Whether the output is written past the cache.
  [[nodiscard]] bool streams(const host_call& call) const {
    const frame& buffers = call.buffers;
    const bool is_wide = buffers.cut != cutting::divided && buffers.output.holds == holding::all;
    const std::size_t blocks = is_wide ? static_cast<std::size_t>(facts.size) : 1;
    return streams_output(call.shape, buffers.bytes * blocks) &&
           (call.with.fold == nullptr || buffers.input.data != buffers.output.data);
  }

  /// A barrier within the current call.
  [[gnu::noinline]] void catch_up() {
    calls_ahead_ = 0;
    const frame nothing{};
    const slicing cuts{1, 1, 0, 0};
    const call_shape shape{.ranks = facts.size};
    const topology& hosts = state.hosts(false).view();
    transfer_.begin_call({}, 1, nullptr, nullptr, nullptr);
    backend_.window().begin(nothing, cuts, facts.size, hosts.order(), nullptr);
    backend_.window().move_to(0);
    verbs<host_backend> p(backend_, facts.rank, shape, hosts, nothing, false);
    apply_policy<barrier_policy<butterfly>>(p);
  }

  messenger post_;
  host_transfer transfer_;
  host_backend backend_;
  script_cache scripts_;
  aligned_buffer scratch_;
  int calls_ahead_ = 0;

 public:
  // Last, so that their threads stop before the rest goes.
  courier parcels{state};
  call_queue queue;
};

}  // namespace coll::detail
