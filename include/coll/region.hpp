#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "../detail/bits.hpp"
#include "annotations.hpp"

// The operands of a policy's verbs.
namespace coll {

/// The ranks from `first` up to but not including `last`, in order. May be empty.
struct peers {
  int first = 0;
  int last = 0;
};

class region;

namespace detail {

template <class Backend>
class verbs;

/// The first three index a slice's tables. From `absent` on, a step that names one is refused.
enum class space : std::uint8_t { input, output, scratch, absent, no_scratch, invalid, peers };

/// An operand of a verb: consecutive ranks, or a list of parts. A list that wraps round its region
/// goes on at `rest_first`.
struct place {
  space where;
  std::uint8_t layer;  ///< Which scratch region.
  bool read_only;
  bool by_host;  ///< The parts are numbered in the order of their ranks' hosts.
  int first;
  int last;
  int rest_first;
  int rest_last;

  friend bool operator==(const place&, const place&) = default;

  COLL_HOST_DEVICE static constexpr place of(space where, int first, int last) {
    return {where, 0, where == space::input, false, first, last, 0, 0};
  }

  [[nodiscard]] COLL_HOST_DEVICE constexpr bool is_region() const { return where != space::peers; }
  [[nodiscard]] COLL_HOST_DEVICE constexpr bool wraps() const { return rest_first != rest_last; }
  [[nodiscard]] COLL_HOST_DEVICE constexpr int count() const {
    return last - first + rest_last - rest_first;
  }
  [[nodiscard]] COLL_HOST_DEVICE constexpr int operator[](int index) const {
    return index < last - first ? first + index : rest_first + index - (last - first);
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

/// A stretch of the current slice of a buffer. It divides into one part for each rank; parts may
/// differ in length, and may be empty.
class region {
 public:
  /// Part `index`, taken modulo the number of ranks.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region part(int index) const noexcept {
    const int first = detail::wrap(index, ranks_);
    return {place_.select(boundary(first), boundary(first + 1)), ranks_};
  }

  /// The parts from `first` up to but not including `last`, each taken modulo the number of ranks.
  [[nodiscard]] COLL_HOST_DEVICE constexpr region parts(int first, int last) const noexcept {
    const int begin = detail::wrap(first, ranks_);
    const int end = begin + last - first;
    if (last < first || last - first > ranks_ || (end > ranks_ && place_.wraps())) {
      return {detail::place::of(detail::space::invalid, 0, 0), ranks_};
    }
    detail::place some = place_.select(boundary(begin), boundary(detail::smaller(end, ranks_)));
    if (end > ranks_) {
      some.rest_first = place_.first;
      some.rest_last = place_.first + boundary(end - ranks_);
    }
    return {some, ranks_};
  }

  COLL_HOST_DEVICE constexpr explicit operator detail::place() const noexcept { return place_; }

 private:
  template <class Backend>
  friend class detail::verbs;

  COLL_HOST_DEVICE constexpr region(detail::place place, int ranks,
                                    const int* cuts = nullptr) noexcept
      : place_(place), ranks_(ranks), cuts_(cuts) {}

  [[nodiscard]] COLL_HOST_DEVICE constexpr int boundary(int index) const noexcept {
    if (cuts_ != nullptr) return cuts_[index];
    const int length = place_.count();
    if (length == ranks_) return index;
    return static_cast<int>(static_cast<long long>(length) * index / ranks_);
  }

  detail::place place_;
  int ranks_;
  const int* cuts_;  ///< Where each part starts, if they are not to be equal.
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

/// The sources of a fold, left to right: regions, and ranks whose next message is taken.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto from(const Operands&... operands) {
  return detail::places<detail::source_side, Operands...>{{detail::place_of(operands)...}};
}

/// The targets of a fold: regions to store the result in, and ranks to send it to.
template <detail::operand... Operands>
COLL_HOST_DEVICE constexpr auto to(const Operands&... operands) {
  return detail::places<detail::target_side, Operands...>{{detail::place_of(operands)...}};
}

}  // namespace coll
