#pragma once

#include <cstddef>

#include <detail/host/engine.hpp>

#include "names.hpp"

// The table's calls on host memory. Each form lasts as long as the process, and has the signature
// of the C++ call with the same type and operator.
namespace coll::compiled {

/// Null if there is no such call. A barrier is found under `element::byte`.
const detail::host_form* find_host_form(collective call, element type,
                                        reduction op = reduction::none);

/// For a send or a receive. Null if the host has no such type.
const detail::call_kind* find_transfer(bool sends, element type);

/// An operator that is a function pointer. It is the `op` of a call whose form is an `opaque_form`.
struct user_operator {
  /// Sets right[i] to left[i] op right[i], for `count` elements. It may throw.
  void (*apply)(const void* left, void* right, std::size_t count, void* context);
  void* context;
  std::size_t element;  ///< In bytes.
};

/// A call on elements of which only the size is known, which must not be 0. If the collective
/// reduces, it does so by a `user_operator`. This takes a lock.
const detail::host_form& opaque_form(collective call, std::size_t element, bool commutes);

}  // namespace coll::compiled
