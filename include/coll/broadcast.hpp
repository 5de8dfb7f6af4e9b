#pragma once

/// @file
/// Broadcast: copies one rank's data to all the others.

#include <cstddef>
#include <exception>
#include <source_location>
#include <span>
#include <type_traits>

#include "communicator.hpp"
#include "policies/broadcast.hpp"

namespace coll {
namespace detail {

struct broadcast_size_call : broadcast_call {
  static constexpr call_rules rules = broadcast_call::rules.named("size of broadcast_resize");
};
struct broadcast_resize_call : broadcast_call {
  static constexpr call_rules rules = broadcast_call::rules.named("broadcast_resize");
};

template <class Executor, class Data, class GivenT>
consteval bool check_resizable() {
  constexpr bool resizes =
      buffer<Data> && requires(std::remove_cvref_t<Data>& data) { data.resize(data.size()); };
  static_assert(!Executor::on_device, "coll: broadcast_resize runs only on the host");
  static_assert(resizes,
                "coll: broadcast_resize needs a container that has resize(), such as a vector or a "
                "string; for a fixed size, use broadcast");
  if constexpr (resizes && !Executor::on_device) {
    if constexpr (check_reachable<Executor, Data>()) {
      if constexpr (check_output<Executor, Data>())
        return check_element<GivenT, element_of<Data>>();
    }
  }
  return false;
}

template <class GivenAlgo, class Executor, class Data>
typename Executor::result resize_and_broadcast(const Executor& on, Data& data, int root,
                                               std::source_location where) {
  using algo = typename pick_algorithm<GivenAlgo, typename Executor::algorithm>::type;
  if constexpr (Executor::defers) {
    return on.defer([&data, root, where](const auto& later) {
      detail::resize_and_broadcast<algo>(later, data, root, where);
    });
  } else {
    auto size = static_cast<std::size_t>(data.size());
    std::span one(&size, 1);
    detail::moving_call<broadcast_size_call, deduced, automatic, decltype(one), decltype(one)>(
        on.blocking(), one, one, {.root = root}, where);
    try {
      if (on.rank() != root) data.resize(static_cast<decltype(data.size())>(size));
    } catch (const std::exception&) {
      on.refuse(errc::resource, concat("could not resize its container to ", size, " elements"));
    }
    detail::moving_call<broadcast_resize_call, deduced, algo, Data&, Data&>(on, data, data,
                                                                            {.root = root}, where);
  }
}

}  // namespace detail

/// Copies the root's `data` into every other rank's `data`.
///
/// The counterparts are `MPI_Bcast` and `ncclBcast`. The root may return before the others have
/// called, so it may learn of a mismatch only in a later call, and by `close()` at the latest.
///
/// @code{.cpp}
/// std::vector<float> weights(1024);  // the same size on every rank
/// coll::broadcast(comm, weights, 0);
/// int epochs = comm.rank() == 0 ? 10 : 0;
/// coll::broadcast(comm, epochs, 0);  // one object
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param data   A contiguous range or, on the host, one object. Every rank must pass the same type
///               and count: only `coll::broadcast_resize` resizes a vector. It must be writable on
///               the root too.
/// @param root   The rank whose data is copied, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          class Data>
detail::result_on<On> broadcast(On&& on, Data&& data, int root,
                                std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  auto&& range = detail::as_range<decltype(executor), Data, true>(data);
  using given = detail::range_for<Data, decltype(range)>;
  return detail::moving_call<detail::broadcast_call, T, Algo, given, given>(executor, range, range,
                                                                            {.root = root}, where);
}

/// Resizes every other rank's vector or string to the size of the root's, and copies the root's
/// elements into it.
///
/// It makes two collective calls, one for the size and one for the elements, as two calls of
/// `MPI_Bcast` would. Every rank must use this form. It allocates only if a container must grow.
///
/// @code{.cpp}
/// std::string settings = comm.rank() == 0 ? "steps = 100" : "";
/// coll::broadcast_resize(comm, settings, 0);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm for the elements, as for `coll::broadcast`.
/// @param on     Where the call runs: `comm` or `comm.async()`, each optionally with
///               `.within(deadline)` and `.with(algorithm)`.
/// @param data   A contiguous container that has `resize`, with the same element type on every
///               rank. In the background, its size too belongs to the call until that has finished.
/// @param root   The rank whose data is copied, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     the deadline passes, or a container cannot grow to that size.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          class Data>
detail::result_on<On> broadcast_resize(
    On&& on, Data&& data, int root, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  if constexpr (detail::check_resizable<decltype(executor), Data, T>()) {
    return detail::resize_and_broadcast<Algo>(executor, data, root, where);
  } else {
    return detail::result_on<On>();
  }
}

}  // namespace coll
