#pragma once

/// @file
/// Sparse all-to-all: each rank names its destinations, and learns who sent to it.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <source_location>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "../detail/call/p2p_call.hpp"
#include "../detail/host/sparse_exchange.hpp"
#include "communicator.hpp"

namespace coll {

/// A block that `coll::sparse_all_to_all` has delivered.
///
/// @tparam T  The element type.
template <class T>
struct received {
  /// The rank that sent it.
  int source = no_rank;
  /// Its elements.
  std::vector<T> data;
};

namespace detail {

template <class Pair>
struct block_in {};

template <class Pair>
  requires(std::tuple_size<Pair>::value == 2)
struct block_in<Pair> : std::tuple_element<1, Pair> {};

template <class T>
struct block_in<received<T>> : std::type_identity<std::vector<T>> {};

template <class Blocks>
using block_of = typename block_in<std::ranges::range_value_t<Blocks>>::type;

template <class T>
inline constexpr sparse_exchange<> sparse_exchange_of{transfer_kind<sending, T>};

template <class T>
struct received_blocks final : sparse_sink {
  std::byte* make_room(int source, std::size_t count) override {
    all.push_back({source, detail::blank_vector<T>(count)});
    return reinterpret_cast<std::byte*>(all.back().data.data());
  }

  /// It avoids std::stable_sort, for which clang warns of a deprecated call inside libstdc++ 12.
  std::vector<received<T>> take_by_sender() {
    std::vector<std::pair<int, std::size_t>> order(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) order[i] = {all[i].source, i};
    std::sort(order.begin(), order.end());
    std::vector<received<T>> ordered(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) ordered[i] = std::move(all[order[i].second]);
    return ordered;
  }

  std::vector<received<T>> all;
};

template <class Executor, class GivenT, class Blocks>
consteval bool check_blocks() {
  using T = element_of<block_of<Blocks>>;
  constexpr bool lasts = (std::is_lvalue_reference_v<std::ranges::range_reference_t<Blocks>> &&
                          std::ranges::forward_range<Blocks>) ||
                         outlives_call<block_of<Blocks>>;
  static_assert(
      lasts,
      "coll: this range makes its blocks as it is read, so they would be gone before they "
      "are sent; keep them in a container, or make it yield spans");
  static_assert(!std::same_as<T, bool>,
                "coll: the blocks are returned as vectors, which cannot hold bool; send char");
  if constexpr (check_returns<Executor>() && check_reachable<Executor, block_of<Blocks>>()) {
    return check_element<GivenT, T>() && lasts && !std::same_as<T, bool>;
  }
  return false;
}

}  // namespace detail

/// Sends blocks to the ranks that this one names, and returns the blocks sent to it, whose senders
/// and lengths it need not know.
///
/// It is collective: a rank with nothing to send passes an empty range. MPI programs do this with
/// `MPI_Reduce_scatter_block` or `MPI_Ibarrier`, and `MPI_Probe`. A rank opens links only to the
/// ranks that it exchanges blocks with, and to O(log n) others. The blocks never mix with those of
/// another exchange, and no receive or probe of yours sees them.
///
/// @code{.cpp}
/// std::map<int, std::vector<particle>> leaving;
/// for (const particle& each : outside) leaving[owner_of(each)].push_back(each);
/// for (const auto& [source, arrived] : coll::sparse_all_to_all(comm, leaving)) add(arrived);
/// @endcode
///
/// @tparam T      The element type; see `coll::is_element`. It cannot be `bool`, and must be the
///                same on every rank. Deduced if omitted.
/// @param on      `comm`, optionally with `.within(deadline)`. It blocks and uses host memory:
///                `comm.async()` or `gpu.on(stream)` is a compile error.
/// @param blocks  A range of pairs of a destination and a contiguous range, such as a
///                `std::map<int, std::vector<T>>` or a vector of `std::pair<int, std::span<T>>`. A
///                destination may be this rank, may come more than once, and may be
///                `coll::no_rank`, which sends nothing. An empty block is delivered too. The result
///                of an exchange will do as well: each block then goes back to its `source`.
/// @param where   The caller's file and line, for error messages. Leave it out.
/// @return The blocks sent to this rank, ordered by sender, and each sender's in its own order.
/// @throws coll::error  If a destination is out of range, the ranks' calls differ, a rank is lost,
///     the deadline passes, or there is no memory for the result.
template <class T = detail::deduced, detail::execution_place On, std::ranges::input_range Blocks>
[[nodiscard]] std::vector<received<detail::element_of<detail::block_of<Blocks>>>> sparse_all_to_all(
    On&& on, Blocks&& blocks, std::source_location where = std::source_location::current()) {
  using element = detail::element_of<detail::block_of<Blocks>>;
  const auto executor = detail::access::executor(on);
  if constexpr (detail::check_blocks<decltype(executor), T, Blocks>()) {
    static_assert(std::same_as<typename decltype(executor)::algorithm, detail::deduced>,
                  "coll: sparse_all_to_all has one algorithm; leave out with()");
    std::vector<detail::sparse_block> listed;
    for (auto&& [peer, data] : blocks) {
      if (!std::in_range<int>(peer))
        executor.refuse(errc::invalid_argument, detail::concat("passed destination ", peer));
      detail::arguments::side side;
      detail::describe_side(executor, data, side);
      listed.push_back({static_cast<int>(peer), side.data, side.size});
    }
    detail::received_blocks<element> sink;
    detail::sparse_exchange_of<element>.run(executor.engine(), listed, sink, executor.timeout(),
                                            where);
    return sink.take_by_sender();
  } else {
    return {};
  }
}

}  // namespace coll
