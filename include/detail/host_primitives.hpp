#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <utility>

#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "arguments.hpp"
#include "call_state.hpp"
#include "host_transfer.hpp"
#include "messenger.hpp"
#include "reduce_loops.hpp"
#include "tuning.hpp"
#include "verbs.hpp"

namespace coll::detail {

/// What a host communicator is made of.
struct host_context {
  host_context(std::shared_ptr<job> owner, std::uint64_t id, std::string name)
      : state(std::move(owner), id, std::move(name)),
        facts(state.facts()),
        post(state),
        transfer(state, post) {}

  call_state state;
  const job_facts& facts;
  messenger post;
  host_transfer transfer;
  aligned_buffer workspace;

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
};

/// Carries out a policy's verbs on the calling thread, for one element type and operator.
template <class T, class Op>
class host_primitives {
 public:
  host_primitives(host_context& context, Op& op) : context_(context), op_(op) {}

  /// Runs `Policy` over each slice of the buffers.
  template <class Policy>
  void run(const call_shape& shape, const T* in, T* out) {
    const plan promised = plan_of<Policy>(shape);
    const std::size_t chunk = larger(chunk_bytes(shape, promised) / grain, std::size_t{1}) * grain;
    const std::size_t stride =
        promised.sends_single_parts ? chunk * static_cast<std::size_t>(shape.ranks) : chunk;
    const bool streaming = streams_output(shape) && in != out;
    divisor_ = promised.folds_once ? shape.ranks : 1;
    context_.transfer.begin_call(chunk, streaming);

    verbs<host_primitives> policy_view(*this, context_.facts.rank, shape);
    std::size_t done = 0;
    do {  // An empty buffer is one empty slice: its messages still carry the signature.
      const std::size_t bytes = smaller(stride, shape.bytes - done);
      context_.transfer.window() = {reinterpret_cast<const std::byte*>(in) + done,
                                    reinterpret_cast<std::byte*>(out) + done, bytes,
                                    slice::part_bytes_for(bytes, shape.ranks, grain)};
      Policy::run(policy_view);
      if constexpr (std::same_as<Op, avg>) {
        if (!promised.folds_once) divide_output(shape.ranks);
      }
      done += bytes;
    } while (done < shape.bytes);
    if (streaming) finish_streaming();
  }

  template <class Sources, class Targets>
  void transfer(const Sources& sources, const Targets& targets) {
    host_transfer& step = context_.transfer;
    if constexpr (Sources::is_single && Sources::has_region) {
      step.distribute(sources, targets);
    } else if constexpr (Sources::is_single) {
      step.start(sources, targets);
      step.forward();
    } else {
      step.start(sources, targets);
      reduce(step);
    }
  }

 private:
  static_assert(alignof(T) <= aligned_buffer::alignment,
                "coll: an element type may be aligned to at most 4096 bytes");

  /// Slices and parts are multiples of this: whole elements and, where that is easy, whole lines.
  static constexpr std::size_t grain = cache_line % sizeof(T) == 0 ? cache_line : sizeof(T);

  /// One copy for each type and operator, with the operator inlined in it.
  [[gnu::noinline]] void reduce(host_transfer& step) {
    if (step.sources().size() == 1) return step.forward();
    std::byte* const result = step.result();
    if constexpr (sizeof(T) <= 32 && std::is_copy_assignable_v<T> && !std::same_as<Op, avg>) {
      if (step.bytes() <= 32) {
        detail::fold_few(step.sources(), step.bytes() / sizeof(T), reinterpret_cast<T*>(result),
                         op_);
        step.spread(result, 0, step.bytes());
        return step.finish(result);
      }
    }
    reduce_blocks(step, result);
    step.finish(result);
  }

  [[gnu::noinline]] void reduce_blocks(const host_transfer& step, std::byte* result) {
    context_.workspace.grow(workspace_bytes<T, Op>);
    for (std::size_t offset = 0; offset < step.bytes(); offset += block_bytes<T>) {
      const auto length = smaller(block_bytes<T>, step.bytes() - offset);
      detail::fold_block(step.sources(), offset, length / sizeof(T),
                         reinterpret_cast<T*>(result + offset), op_, divisor_,
                         context_.workspace.data());
      step.spread(result, offset, length);
    }
  }

  void divide_output(int ranks) {
    context_.workspace.grow(workspace_bytes<T, Op>);
    const slice& window = context_.transfer.window();
    const std::byte* const sums = window.output;
    for (std::size_t offset = 0; offset < window.bytes; offset += block_bytes<T>) {
      detail::fold_block(
          {&sums, 1}, offset, smaller(block_bytes<T>, window.bytes - offset) / sizeof(T),
          reinterpret_cast<T*>(window.output + offset), op_, ranks, context_.workspace.data());
    }
  }

  host_context& context_;
  Op& op_;
  int divisor_ = 1;
};

}  // namespace coll::detail
