#pragma once

/// @file
/// The operands of a policy's steps: regions of a buffer, and ranks.

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "../detail/base/bits.hpp"
#include "annotations.hpp"

namespace coll {

/// A range of consecutive ranks, as an operand of `coll::from` or `coll::to`. It stands for each of
/// them in order, and is empty unless `first < last`.
struct peers {
  /// The lowest rank.
  int first = 0;
  /// One more than the highest rank.
  int last = 0;
};

class region;

namespace detail {

template <class Backend>
class verbs;

/// The first three index a slice's tables. From `absent` on, a step that names one is refused.
enum class space : std::uint8_t { input, output, scratch, absent, no_scratch, invalid, peers };

/// How the parts of a region are numbered: as their ranks are, or by their ranks' hosts or lanes.
enum class numbering : std::uint8_t { by_rank, by_host, by_lane };

/// An operand of a verb: consecutive ranks, or a list of parts. A list that wraps round its region
/// goes on at `rest_first`.
struct place {
  space where;
  std::uint8_t layer;  ///< Which scratch region.
  bool read_only;
  numbering numbered;
  int first;
  int last;
  int rest_first;
  int rest_last;

  friend bool operator==(const place&, const place&) = default;

  COLL_HOST_DEVICE static constexpr place of(space where, int first, int last) {
    return {where, 0, where == space::input, numbering::by_rank, first, last, 0, 0};
  }

  [[nodiscard]] COLL_HOST_DEVICE constexpr bool is_region() const { return where != space::peers; }
  [[nodiscard]] COLL_HOST_DEVICE constexpr bool wraps() const { return rest_first != rest_last; }
  [[nodiscard]] COLL_HOST_DEVICE constexpr int count() const {
    return last - first + rest_last - rest_first;
  }
  [[nodiscard]] COLL_HOST_DEVICE constexpr int operator[](int index) const {
    return index < last - first ? first + index : rest_first + index - (last - first);
  }

  /// The part that entry `index` stands for, given the topology's `order` of that many ranks.
  [[nodiscard]] constexpr int part_at(int index, const int* order, int ranks) const {
    if (numbered == numbering::by_rank) return (*this)[index];
    return order[(numbered == numbering::by_lane ? ranks : 0) + (*this)[index]];
  }

  /// Entries `begin` to `end` of the list.
  [[nodiscard]] COLL_HOST_DEVICE constexpr place select(int begin, int end) const {
    place some = *this;
    const int head = last - first;
    const bool straddles = begin < head && end > head;
    some.first = end > head && !straddles ? rest_first + begin - head : first + begin;
    some.last = straddles ? last : some.first + end - begin;
    some.rest_first = straddles ? rest_first : 0;
    some.rest_last = straddles ? rest_first + end - head : 0;
    return some;
  }
};

/// One side of a fold.
template <class Side, class... Operands>
struct places {
  static constexpr int count = sizeof...(Operands);
  static_assert(count >= 1 && count <= 8, "coll: from() and to() take one to eight operands");
  static constexpr bool has_region = (std::same_as<Operands, region> || ...);

  place items[sizeof...(Operands)];
};

struct source_side;
struct target_side;

}  // namespace detail

/// A piece of the current slice of a buffer, which a policy sends, receives or reduces.
///
/// A policy gets regions from `p.input()`, `p.output()` and `p.scratch()`, and never sees their
/// addresses or elements. A region divides into one part for each rank. Parts may differ in length,
/// and may be empty. A region is a small value, and is valid during one `run` of the policy.
class region {
 public:
  /// Returns one part of this region.
  ///
  /// @param index  Which part. It is taken modulo the number of ranks, so it may be negative.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region part(int index) const noexcept {
    const int first = detail::wrap(index, ranks_);
    return {place_.select(boundary(first), boundary(first + 1)), ranks_};
  }

  /// Returns consecutive parts of this region, which may wrap round its end.
  ///
  /// A step that uses the result fails the call if `last < first`, if there are more parts than
  /// ranks, or if they wrap round a region that already wraps.
  ///
  /// @param first  The first part. It is taken modulo the number of ranks.
  /// @param last   One more than the last part: there are `last - first` of them.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region parts(int first, int last) const noexcept {
    const int begin = detail::wrap(first, ranks_);
    const int end = begin + last - first;
    if (last < first || last - first > ranks_ || (end > ranks_ && place_.wraps()))
      return {detail::place::of(detail::space::invalid, 0, 0), ranks_};
    detail::place some = place_.select(boundary(begin), boundary(detail::smaller(end, ranks_)));
    if (end > ranks_) {
      some.rest_first = place_.first;
      some.rest_last = place_.first + boundary(end - ranks_);
    }
    return {some, ranks_};
  }

  /// Converts to the library's own description of a region. Policies do not need it.
  COLL_HOST_DEVICE constexpr explicit operator detail::place() const noexcept { return place_; }

 private:
  template <class Backend>
  friend class detail::verbs;

  COLL_HOST_DEVICE constexpr region(detail::place place, int ranks,
                                    const int* cuts = nullptr) noexcept
      : place_(place), ranks_(ranks), cuts_(cuts) {}

  [[nodiscard]] COLL_HOST_DEVICE constexpr int boundary(int index) const noexcept {
    const int length = place_.count();
    const int before = cuts_ != nullptr ? cuts_[index] - cuts_[0] : index;
    const int all = cuts_ != nullptr ? cuts_[ranks_] - cuts_[0] : ranks_;
    if (length == all) return before;
    return static_cast<int>(static_cast<long long>(length) * before / all);
  }

  detail::place place_;
  int ranks_;
  const int* cuts_;  ///< Where each part starts, to any scale, if they are not to be equal.
};

namespace detail {

template <class T>
concept operand = std::same_as<T, region> || std::same_as<T, peers> || std::same_as<T, int>;

COLL_HOST_DEVICE constexpr place place_of(const region& local) { return static_cast<place>(local); }
COLL_HOST_DEVICE constexpr place place_of(peers some) {
  return place::of(space::peers, some.first, larger(some.first, some.last));
}
COLL_HOST_DEVICE constexpr place place_of(int rank) {
  return place::of(space::peers, rank, rank + 1);
}

}  // namespace detail

/// Lists the sources of a fold, which `p.fold(from(...), to(...))` reduces from left to right.
///
/// @param operands  One to eight of: a `coll::region`; a rank, as an `int`, which stands for the
///                  next message from it; or `coll::peers`.
/// @return The first argument of `fold`.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto from(const Operands&... operands) {
  return detail::places<detail::source_side, Operands...>{{detail::place_of(operands)...}};
}

/// Lists the targets of a fold, each of which gets the result of `p.fold(from(...), to(...))`.
///
/// @param operands  One to eight of: a `coll::region` to store the result in; a rank, as an `int`,
///                  to send it to; or `coll::peers`.
/// @return The second argument of `fold`.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto to(const Operands&... operands) {
  return detail::places<detail::target_side, Operands...>{{detail::place_of(operands)...}};
}

}  // namespace coll
