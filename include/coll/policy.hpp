#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "../detail/bits.hpp"
#include "annotations.hpp"

// The vocabulary that algorithms are written in. docs/policies.md is the guide to it.
namespace coll {

/// The built-in algorithms. Any other type becomes one by specializing a collective's policy.
struct ring {};
struct tree {};
struct direct {};
struct automatic {};

/// What a policy may know of its call. It is the same on every rank.
struct call_shape {
  int ranks = 1;
  int hosts = 1;           ///< Groups of ranks that reach one another's memory.
  std::size_t bytes = 0;   ///< Of one rank's whole buffer, not of the slice.
  bool ordered = false;    ///< The operator must be applied in rank order.
  bool widens = false;     ///< Each fold adds narrow floats in float32, and rounds its result.
  bool on_device = false;  ///< The call runs in a kernel.
};

/// What a policy may promise, through an optional `plan_for(shape)`, to be run better.
struct plan {
  /// No message holds more than one part, so a slice can be `ranks` times as large.
  bool sends_single_parts = false;
  /// Every fold takes all ranks' inputs at once, so `avg` can divide before it rounds.
  bool folds_once = false;
};

/// The ranks from `first` up to but not including `last`, in order. May be empty.
struct peers {
  int first = 0;
  int last = 0;
};

class region;

namespace detail {

enum class space { input, output, peers };

/// An operand of a verb: consecutive parts of a buffer, or consecutive ranks.
struct place {
  space where;
  int first;
  int last;
};

/// One side of a fold. The kinds of its operands are in its type, so that a backend's code for a
/// step is specialised for them, and yet shared by all element types.
template <class Side, class... Operands>
struct places {
  static constexpr std::size_t count = sizeof...(Operands);
  static_assert(count >= 1 && count <= 8, "coll: from() and to() take one to eight operands");
  static constexpr bool has_region = (std::same_as<Operands, region> || ...);
  static constexpr bool is_single = count == 1 && !(std::same_as<Operands, peers> || ...);

  /// Calls `visitor(is_region, place)` for each operand in turn; `is_region` is a constant.
  COLL_DETAIL_EITHER_SIDE
  template <class Visitor>
  COLL_HOST_DEVICE void each(Visitor&& visitor) const {
    const place* next = items;
    (visitor(std::bool_constant<std::same_as<Operands, region>>{}, *next++), ...);
  }

  place items[count];
};

struct source_side;
struct target_side;

}  // namespace detail

/// A stretch of the current slice of a buffer. It divides into one part for each rank; parts may
/// differ in length, and may be empty.
class region {
 public:
  COLL_HOST_DEVICE constexpr region(detail::place place, int ranks) noexcept
      : place_(place), ranks_(ranks) {}

  /// Part `index`, taken modulo the number of ranks.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region part(int index) const noexcept {
    const int first = detail::wrap(index, ranks_);
    return parts(first, first + 1);
  }

  /// The parts from `first` up to but not including `last`.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region parts(int first, int last) const noexcept {
    return {{place_.where, boundary(first), boundary(last)}, ranks_};
  }

  COLL_HOST_DEVICE constexpr explicit operator detail::place() const noexcept { return place_; }

 private:
  [[nodiscard]] COLL_HOST_DEVICE constexpr int boundary(int index) const noexcept {
    const int length = place_.last - place_.first;
    if (length == ranks_) return place_.first + index;
    return place_.first + static_cast<int>(static_cast<long long>(length) * index / ranks_);
  }

  detail::place place_;
  int ranks_;
};

namespace detail {

template <class T>
concept operand = std::same_as<T, region> || std::same_as<T, peers> || std::same_as<T, int>;

COLL_HOST_DEVICE constexpr place place_of(region local) { return static_cast<place>(local); }
COLL_HOST_DEVICE constexpr place place_of(peers some) {
  return {space::peers, some.first, some.last};
}
COLL_HOST_DEVICE constexpr place place_of(int rank) { return {space::peers, rank, rank + 1}; }

}  // namespace detail

/// The sources of a fold, left to right: regions, and ranks whose next message is taken.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto from(Operands... operands) {
  return detail::places<detail::source_side, Operands...>{{detail::place_of(operands)...}};
}

/// The targets of a fold: regions to store the result in, and ranks to send it to.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto to(Operands... operands) {
  return detail::places<detail::target_side, Operands...>{{detail::place_of(operands)...}};
}

/// What a policy's `run` is handed. A link holds two messages, so a rank may send twice to a peer
/// before that peer receives; sends to several peers therefore travel together.
template <class P>
concept primitives = requires(P& p, int rank, region local) {
  { p.rank() } -> std::same_as<int>;
  { p.size() } -> std::same_as<int>;
  { p.wrap(rank) } -> std::same_as<int>;
  { p.shape() } -> std::convertible_to<call_shape>;
  { p.input() } -> std::same_as<region>;
  { p.output() } -> std::same_as<region>;
  p.send(rank, local);
  p.recv(rank, local);
  p.fold(from(rank, local), to(local, rank));
};

/// Specialize with `name`, `keeps_rank_order` and `run(primitives auto&)` to add an algorithm.
template <class Algo>
struct all_reduce_policy {};

}  // namespace coll
