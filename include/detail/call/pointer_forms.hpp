#pragma once

#include <type_traits>

// An overload of each call for those who pass a pointer and a count, as in MPI. Without it the
// compiler lists every form that does not fit; with it they get one sentence. Each of its arguments
// needs a conversion, so it is chosen only if no other form fits.
namespace coll::detail {

struct any_argument {
  any_argument() = default;
  template <class T>
  any_argument(const T& /*argument*/) {}
};

struct pointer_argument {
  /// A string literal is meant for some function of the user's that has the same name.
  template <class T>
    requires std::is_pointer_v<std::decay_t<T>> &&
             (!std::is_same_v<std::remove_extent_t<std::remove_reference_t<T>>, const char>)
  pointer_argument(T&& /*pointer*/) {  // NOLINT(bugprone-forwarding-reference-overload)
    static_assert(std::is_void_v<T>,
                  "coll: a call takes no pointer and count; pass each buffer as one argument, for "
                  "example as std::span(pointer, count)");
  }
};

/// Whatever the caller does with it causes no second error.
struct any_result {
  template <class T>
  operator T() const;
  void wait() const;
};

}  // namespace coll::detail

#define COLL_DETAIL_POINTER_FORM(name)                                                 \
  template <class... Given>                                                            \
  detail::any_result name(                                                             \
      detail::any_argument, detail::pointer_argument, detail::any_argument = {},       \
      detail::any_argument = {}, detail::any_argument = {}, detail::any_argument = {}, \
      detail::any_argument = {}, detail::any_argument = {}, detail::any_argument = {})

namespace coll {

COLL_DETAIL_POINTER_FORM(all_gather);
COLL_DETAIL_POINTER_FORM(all_gather_v);
COLL_DETAIL_POINTER_FORM(all_reduce);
COLL_DETAIL_POINTER_FORM(all_to_all);
COLL_DETAIL_POINTER_FORM(all_to_all_v);
COLL_DETAIL_POINTER_FORM(broadcast);
COLL_DETAIL_POINTER_FORM(exclusive_scan);
COLL_DETAIL_POINTER_FORM(gather);
COLL_DETAIL_POINTER_FORM(gather_v);
COLL_DETAIL_POINTER_FORM(inclusive_scan);
COLL_DETAIL_POINTER_FORM(recv);
COLL_DETAIL_POINTER_FORM(reduce);
COLL_DETAIL_POINTER_FORM(reduce_scatter);
COLL_DETAIL_POINTER_FORM(reduce_scatter_v);
COLL_DETAIL_POINTER_FORM(scatter);
COLL_DETAIL_POINTER_FORM(scatter_v);
COLL_DETAIL_POINTER_FORM(send);
COLL_DETAIL_POINTER_FORM(send_recv);
COLL_DETAIL_POINTER_FORM(transform_all_reduce);

}  // namespace coll

#undef COLL_DETAIL_POINTER_FORM
