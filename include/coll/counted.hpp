#pragma once

/// @file
/// The result type of the calls that find the blocks' lengths themselves.

#include <cstddef>
#include <source_location>
#include <span>
#include <vector>

#include "../detail/call/collective_call.hpp"

namespace coll {

/// Blocks of different lengths, one from each rank, as `coll::all_gather_v` and
/// `coll::all_to_all_v` return them.
///
/// @tparam T  The element type.
template <class T>
struct counted {
  /// The blocks, end to end in rank order.
  std::vector<T> data;
  /// How many elements each rank's block has.
  std::vector<std::size_t> counts;
};

namespace detail {

template <class Counts, class Data>
struct counts_of : Counts {
  static constexpr call_rules rules = Counts::rules.serving(
      Data::rules.gives == meaning::owners ? "counts of all_gather_v" : "counts of all_to_all_v");
};

template <class R>
std::size_t size_of(R& data) {
  if constexpr (contiguous<R>) {
    return detail::span_of(data).size();
  } else {
    return 0;  // The call does not compile.
  }
}

/// Not within the function that uses it, where it crashes g++ 16.
inline constexpr call_kind untyped_all_to_all_v{.collective = "all_to_all_v"};

/// Before they are sent: a peer would allocate whatever they say.
template <class Executor>
void check_send_counts(const Executor& on, std::span<const std::size_t> counts, std::size_t size,
                       std::source_location where) {
  std::size_t total = 0;
  for (const std::size_t count : counts) total += smaller(count, size + 1);
  if (std::ssize(counts) == on.size() && total == size) return;
  const call shown{.kind = &untyped_all_to_all_v, .line = where.line(), .file = where.file_name()};
  on.refuse(errc::invalid_argument,
            concat("passed ", counts.size(), " counts and an input of ", size,
                   " elements; there must be ", on.size(), ", which add up to that"),
            &shown);
}

/// Learns the counts to receive through `Counts`, and then makes the call `Data`.
template <class Counts, class Data, class GivenT, class GivenAlgo, class Executor, class In>
counted<element_of<In>> counting_call(const Executor& on, In& in, std::span<const std::size_t> own,
                                      arguments given, std::source_location where) {
  counted<element_of<In>> found;
  if constexpr (check_returns<Executor>()) {
    const auto ranks = static_cast<std::size_t>(on.size());
    found.counts = detail::vector_call<counts_of<Counts, Data>, deduced, automatic>(
        on.with(automatic{}), own, ranks, {}, where);
    std::size_t total = 0;
    for (const std::size_t count : found.counts) total += count;
    given.output.counts = found.counts;
    found.data = detail::vector_call<Data, GivenT, GivenAlgo>(on, in, total, given, where);
  }
  return found;
}

}  // namespace detail
}  // namespace coll
