#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "../slice.hpp"
#include "../step.hpp"
#include "exchange.cuh"
#include "layout.cuh"

namespace coll::detail::device {

/// A thread block's current slice and step, in shared memory. Thread 0 writes them; after a barrier
/// each thread turns the operands that it looks after into addresses.
class block_steps {
 public:
  /// Thread 0 only, as are move_to() and describe().
  __device__ void begin(const kernel_call& made, std::byte* scratch) {
    buffers_ = made.buffers;
    cuts_ = made.cuts;
    window_.begin(buffers_, cuts_, made.shape.ranks, made.hosts.order(), scratch);
  }

  __device__ void move_to(std::size_t done) { window_.move_to(done); }

  __device__ __attribute__((noinline)) void describe(const step& verb, bool has_operator) {
    for (int i = 0; i < verb.sources.count; ++i) operands_[0][i] = verb.sources.items[i];
    for (int i = 0; i < verb.targets.count; ++i) operands_[1][i] = verb.targets.items[i];
    verb_ = {{operands_[0], verb.sources.count}, {operands_[1], verb.targets.count}, verb.among};
    found_ = verb_.check(window_, has_operator);
    piece_ = {0, 0, 0};
    source_count_ = verb_.sources.size();
    target_count_ = verb_.targets.size();
    post.vouch_for(found_.block_bytes);
    if (found_.fault != step_fault::none) {
      post.report(status_page::bad_step, static_cast<int>(found_.fault));
    }
  }

  [[nodiscard]] __device__ const step_check& found() const { return found_; }
  [[nodiscard]] __device__ operands whole() const {
    return post.addresses(source_count_, target_count_, static_cast<unsigned>(found_.bytes));
  }

  /// Names the peers, and if the step is one piece, the regions' addresses.
  __device__ __attribute__((noinline)) void name_operands() {
    const auto peer = [this](const place& each, int within) {
      return each.is_region() ? exchange::local : verb_.among[each.first + within];
    };
    const auto address = [this](const place& each) {
      return each.is_region() && found_.pieces == 1 ? window_.find(each, 0, each.count()).data
                                                    : nullptr;
    };
    assign(verb_.sources, source_count_, [&](int index, const place& each, int within) {
      post.set_source(index, peer(each, within), address(each));
    });
    assign(verb_.targets, target_count_, [&](int index, const place& each, int within) {
      post.set_target(index, peer(each, within), address(each));
    });
  }

  /// Points every operand at the next piece, and returns its length.
  __device__ __attribute__((noinline)) unsigned advance() {
    const piece last = piece_;
    const piece next = verb_.piece_at(window_, last.at + last.parts);
    const auto address = [&](const place& each) {
      return each.is_region() ? window_.find(each, next.at, next.parts).data : nullptr;
    };
    __syncthreads();  // The last piece is done with the tables.
    assign(verb_.sources, source_count_, [&](int index, const place& each, int) {
      post.move_source(index, address(each), last.bytes);
    });
    assign(verb_.targets, target_count_, [&](int index, const place& each, int) {
      post.move_target(index, address(each), last.bytes);
    });
    if (threadIdx.x == 0) piece_ = next;
    __syncthreads();
    return static_cast<unsigned>(next.bytes);
  }

  exchange post;

 private:
  /// Calls `set(index, place, within)` for the operands that this thread looks after.
  template <class Set>
  __device__ static void assign(const place_list& side, int count, Set set) {
    for (auto index = static_cast<int>(threadIdx.x); index < count;
         index += static_cast<int>(blockDim.x)) {
      int within = index;
      const place* each = side.items;
      for (; within >= (each->is_region() ? 1 : each->count()); ++each) {
        within -= each->is_region() ? 1 : each->count();
      }
      set(index, *each, within);
    }
  }

  frame buffers_;
  slicing cuts_;
  slice window_;
  place operands_[2][8];
  step verb_;
  step_check found_;
  piece piece_;
  int source_count_;
  int target_count_;
};

}  // namespace coll::detail::device
