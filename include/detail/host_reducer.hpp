#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>

#include "aligned_buffer.hpp"
#include "catalogue.hpp"
#include "host_transfer.hpp"
#include "reduce_loops.hpp"

// The half of a host verb that is compiled for each element type and operator.
namespace coll::detail {

template <class T, class Op>
[[gnu::noinline]] void fold_blocks(host_transfer& step, Op& op) {
  std::byte* const result = step.result();
  std::byte* const workspace = step.workspace(workspace_bytes<T, Op>);
  for (std::size_t offset = 0; offset < step.bytes(); offset += block_bytes<T>) {
    const auto length = smaller(block_bytes<T>, step.bytes() - offset);
    detail::fold_block(step.sources(), offset, length / sizeof(T),
                       reinterpret_cast<T*>(result + offset), op, step.divisor(), workspace);
    step.spread(result, offset, length);
  }
}

template <class T, class Op>
void fold_step(host_transfer& step, void* erased) {
  static_assert(alignof(T) <= aligned_buffer::alignment,
                "coll: an element type may be aligned to at most 4096 bytes");
  Op& op = *static_cast<Op*>(erased);
  if constexpr (sizeof(T) <= 32 && std::is_copy_assignable_v<T> && !std::same_as<Op, avg>) {
    if (step.bytes() <= 32) {
      detail::fold_few(step.sources(), step.bytes() / sizeof(T),
                       reinterpret_cast<T*>(step.result()), op);
      return step.spread(step.result(), 0, step.bytes());
    }
  }
  detail::fold_blocks<T>(step, op);
}

template <class T, class Op>
reducer reducer_of(Op& op) {
  if constexpr (std::same_as<Op, no_operator>) {
    return {nullptr, nullptr};
  } else {
    return {&fold_step<T, Op>, std::addressof(op)};
  }
}

}  // namespace coll::detail
