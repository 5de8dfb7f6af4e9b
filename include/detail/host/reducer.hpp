#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>

#include "../reduce/reduce_loops.hpp"
#include "engine.hpp"

// The half of a host verb that is compiled for each element type and operator.
namespace coll::detail {

template <class T, class Op>
void fold_stretch(const fold_task& task) {
  static_assert(alignof(T) <= 4096, "coll: an element type may be aligned to at most 4096 bytes");
  Op& op = *static_cast<Op*>(task.op);
  const std::span sources(task.sources, task.source_count);
  T* const out = reinterpret_cast<T*>(task.out + task.offset);
  if constexpr (sizeof(T) <= 32 && std::is_copy_assignable_v<T> && !std::same_as<Op, avg>) {
    if (task.offset + task.bytes <= 32)
      return detail::fold_few(sources, task.bytes / sizeof(T), out, op);
  }
  detail::fold_block(sources, task.offset, task.bytes / sizeof(T), out, op, task.divisor,
                     task.workspace);
}

template <class T, class Op>
void combine_stretch(const std::byte* left, const std::byte* right, std::byte* out, std::byte* copy,
                     std::size_t bytes, void* op) {
  detail::combine(reinterpret_cast<const T*>(left), reinterpret_cast<const T*>(right),
                  reinterpret_cast<T*>(out), reinterpret_cast<T*>(copy), bytes / sizeof(T),
                  *static_cast<Op*>(op));
}

template <class T, class Op>
constexpr reducer reducer_of() {
  if constexpr (std::same_as<Op, no_operator>) {
    return {};
  } else if constexpr (std::same_as<Op, avg>) {
    return {&fold_stretch<T, Op>, nullptr, block_bytes<T>, workspace_bytes<T, Op>, true};
  } else {
    return {&fold_stretch<T, Op>, &combine_stretch<T, Op>, block_bytes<T>, workspace_bytes<T, Op>};
  }
}

}  // namespace coll::detail
