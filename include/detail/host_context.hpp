#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "../coll/policies/barrier.hpp"
#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "call_queue.hpp"
#include "call_state.hpp"
#include "courier.hpp"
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
  slicing cuts;
  reducer with;
  std::size_t element;
  bool divides_after;  ///< The output holds sums, and the call is `avg`.
  seconds timeout;
};

/// What a host communicator is made of.
class host_context {
 public:
  host_context(std::shared_ptr<job> owner, identity own)
      : state(std::move(owner), std::move(own)), post_(state), transfer_(state, post_) {}
  host_context(const host_context&) = delete;
  host_context& operator=(const host_context&) = delete;

  /// It waits for no peer, so requests that are still running fail.
  ~host_context() {
    if (!queue.has_unfinished() && parcels.is_idle()) return;
    state.confess(errc::aborted, "destroyed its communicator before its requests had finished");
  }

  /// Runs `Policy` over each slice of the buffers.
  template <class Policy>
  [[gnu::noinline]] void run(const host_call& call) {
    try {
      post_.begin(call.scope.hash(), call.timeout, call.cuts.longest_message > message_capacity);
      calls_ahead_ = call.scope.synchronises() ? 0 : calls_ahead_ + 1;
      if (calls_ahead_ > most_calls_ahead) [[unlikely]] {
        catch_up();
      }
      const bool streaming = prepare(call);
      std::size_t done = 0;
      do {  // An empty buffer is one empty slice: its messages still carry the signature.
        transfer_.window().move_to(done);
        verbs<host_transfer> p(transfer_, facts.rank, call.shape,
                               state.hosts(call.shape.ordered).view(), call.buffers,
                               call.cuts.layer_bytes != 0);
        detail::apply_policy<Policy>(p);
        if (call.divides_after) transfer_.divide(place_of(p.output()), facts.size);
        done += call.cuts.stride;
      } while (done < call.buffers.bytes);
      if (streaming) finish_streaming();
      post_.finish();
    } catch (...) {
      abandon_call();
      throw;
    }
  }

  /// Call while handling an exception that is leaving a call. Peers must not wait for the rest.
  [[gnu::cold]] void abandon_call() const {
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

  /// Closes every link.
  void hang_up() {
    post_.hang_up();
    parcels.hang_up();
  }

  call_state state;
  const job_facts& facts = state.facts();

 private:
  /// Returns whether the output is written past the cache.
  [[gnu::always_inline]] bool prepare(const host_call& call) {
    const frame& buffers = call.buffers;
    if (call.cuts.layer_bytes != 0) {
      scratch_.grow(scratch_layers * larger(call.cuts.layer_bytes, message_capacity));
    }
    if (buffers.init != nullptr) [[unlikely]] {
      const std::size_t bytes = smaller(buffers.bytes, call.cuts.layer_bytes);
      for (std::size_t at = 0; at < bytes; at += call.element) {
        copy_bytes(scratch_.data() + at, buffers.init, call.element);
      }
    }
    const bool is_wide = buffers.cut != cutting::divided && buffers.output.holds == holding::all;
    const std::size_t blocks = is_wide ? static_cast<std::size_t>(facts.size) : 1;
    const bool streaming = streams_output(call.shape, buffers.bytes * blocks) &&
                           (call.with.fold == nullptr || buffers.input.data != buffers.output.data);
    transfer_.begin_call(call.with, streaming);
    transfer_.window().begin(buffers, call.cuts, facts.size,
                             state.hosts(call.shape.ordered).view().order(), scratch_.data());
    return streaming;
  }

  /// A barrier within the current call.
  [[gnu::noinline]] void catch_up() {
    calls_ahead_ = 0;
    const frame nothing{};
    const slicing cuts{1, 1, 0, 0};
    const topology& hosts = state.hosts(false).view();
    transfer_.begin_call({}, false);
    transfer_.window().begin(nothing, cuts, facts.size, hosts.order(), nullptr);
    transfer_.window().move_to(0);
    verbs<host_transfer> p(transfer_, facts.rank, {.ranks = facts.size}, hosts, nothing, false);
    apply_policy<barrier_policy<butterfly>>(p);
  }

  messenger post_;
  host_transfer transfer_;
  aligned_buffer scratch_;
  int calls_ahead_ = 0;

 public:
  // Last, so that their threads stop before the rest goes.
  courier parcels{state};
  call_queue queue;
};

}  // namespace coll::detail
