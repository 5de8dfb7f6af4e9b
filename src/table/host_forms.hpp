#pragma once

#include <cstddef>
#include <string_view>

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

// As error messages have them. Empty for `reduction::none`, and for what the host lacks.
std::string_view name_of(collective call);
std::string_view name_of(element type);
std::string_view name_of(reduction op);

/// An operator that is a function pointer: the `op` of a call on an `opaque_form` or a `user_form`.
struct user_operator {
  /// Sets right[i] to left[i] op right[i], for `count` elements. It may throw.
  void (*apply)(const void* left, void* right, std::size_t count, void* context);
  void* context;
  std::size_t element;  ///< In bytes.
};

/// A call on elements of which only the size is known, which must not be 0. If the collective
/// reduces, it does so by a `user_operator`. This takes a lock.
const detail::host_form& opaque_form(collective call, std::size_t element, bool commutes);

/// For a send or a receive of such elements. This takes a lock.
const detail::call_kind& opaque_transfer(bool sends, std::size_t element);

/// Like `opaque_form`, for the elements of a `find_transfer` or an `opaque_transfer`. The operator
/// matches the C++ ones whose `name` is `op_name`, or if that is empty those that have none.
const detail::host_form& user_form(collective call, const detail::call_kind& type, bool commutes,
                                   std::string_view op_name = {});

}  // namespace coll::compiled
