// The collectives that reduce. MPI has every rank pass the same count, datatype and operator.

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "across_hosts.hpp"
#include "collectives.hpp"
#include "operation.hpp"

namespace coll::mpi {
namespace {

using compiled::collective;

/// A call's buffers, in elements.
struct reduced {
  collective which;
  const void* send;
  void* receive;
  MPI_Count input_count;
  MPI_Count output_count;
  bool has_output = true;  ///< Not so off a reduce's root, nor on an exclusive scan's rank 0.
  int root = 0;
  std::span<const std::size_t> counts{};
  bool follows_others = false;  ///< The output is a block of the input, and not its first.
};

/// A user's operator may be given a datatype that differs between ranks, if only in its layout.
outcome vote_on(const call& made, const operation& with, collective which,
                const detail::arguments& given) {
  ballot own{.element = with.bytes.size,
             .commutes = with.commutes,
             .input = given.input.data,
             .output = given.output.data};
  if (!with.is_users()) return made.vote(with.form(which), given, own);
  own.has_gaps = !with.bytes.is_contiguous || with.bytes.offset != 0 || with.bytes.size == 0;
  // So it is the bytes that the ranks compare.
  std::vector<std::size_t> counts(given.input.counts.begin(), given.input.counts.end());
  for (std::size_t& each : counts) each *= with.bytes.size;
  return made.vote(compiled::opaque_form(which, 1, true),
                   {{nullptr, given.input.size * with.bytes.size, counts},
                    {nullptr, given.output.size * with.bytes.size},
                    given.root},
                   own);
}

/// Of a predefined pair, the value and the index, and not the padding, which is the program's.
void copy_pairs(std::byte* to, const std::byte* from, std::size_t count, const layout& pair) {
  const auto stride = static_cast<std::size_t>(pair.extent);
  const std::size_t value = pair.size - sizeof(int);
  const std::size_t index = std::max(value, sizeof(int));
  for (std::size_t at = 0; at < count * stride; at += stride) {
    std::memcpy(to + at, from + at, value);
    std::memcpy(to + at + index, from + at + index, sizeof(int));
  }
}

bool is_usable(const void* address, MPI_Count count, const operation& with) {
  const bool is_null = address == nullptr && with.bytes.offset == 0 && with.bytes.size != 0;
  return count == 0 || (count > 0 && !is_null && address != MPI_IN_PLACE);
}

[[gnu::always_inline]] inline outcome reduce_as(call& made, const reduced& own, MPI_Datatype type,
                                                MPI_Op op) {
  operation with(made.types, type, op);
  if (with.obstacle != outcome::served) return with.obstacle;
  const bool is_in_place =
      own.send == MPI_IN_PLACE && (own.has_output || own.which != collective::reduce);
  const void* const source = is_in_place ? own.receive : own.send;
  if (!is_usable(source, own.input_count, with) || own.root < 0 || own.root >= made.on.size ||
      (own.has_output && !is_usable(own.receive, own.output_count, with))) {
    return outcome::bad_argument;
  }
  std::byte* const result = own.has_output ? static_cast<std::byte*>(own.receive) : nullptr;
  detail::arguments given{
      {displaced(source, 0), static_cast<std::size_t>(own.input_count), own.counts},
      {result, static_cast<std::size_t>(own.output_count)},
      own.root};

  if (!made.on.is_whole()) {
    if (!reduces_across_hosts(made, with, own.which, given)) return outcome::crosses_hosts;
  } else if (own.which != collective::all_reduce && with.is_exact(made.on.size)) {
    const std::size_t bytes =
        (own.counts.empty() ? given.output.size : given.input.size) * with.stride();
    const outcome chosen = made.choose_library(own.which, with.form(own.which), given,
                                               {.bytes = bytes, .input = source, .output = result});
    if (chosen != outcome::served) return chosen;
  } else if (with.is_users() || made.may_be_on_device()) {
    if (const outcome agreed = vote_on(made, with, own.which, given); agreed != outcome::served)
      return agreed;
  }

  // In place, MPI has a rank's block put at the start of its input, and leaves the rest as it was.
  const bool is_staged =
      own.has_output && (!with.bytes.is_contiguous || (is_in_place && own.follows_others));
  const std::size_t length = given.output.size * with.stride();
  const auto staged = is_staged ? std::make_unique_for_overwrite<std::byte[]>(length) : nullptr;
  if (is_staged) given.output.data = staged.get();
  if (!own.has_output && own.which != collective::reduce) given.output.data = given.input.data;
  if (made.on.is_whole()) {
    with.run(made, own.which, given);
  } else {
    reduce_across_hosts(made, with, own.which, given);
  }
  if (is_staged && with.bytes.is_contiguous) {
    std::copy_n(staged.get(), length, result);
  } else if (is_staged) {
    copy_pairs(result, staged.get(), given.output.size, with.bytes);
  }
  return made.on.is_whole() ? outcome::served : outcome::served_within_hosts;
}

}  // namespace

outcome allreduce(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
                  MPI_Op op, MPI_Comm /*comm*/) {
  return reduce_as(made, {collective::all_reduce, send, receive, count, count}, type, op);
}

outcome reduce(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
               MPI_Op op, int root, MPI_Comm /*comm*/) {
  return reduce_as(made,
                   {collective::reduce, send, receive, count, count, made.on.rank == root, root},
                   type, op);
}

outcome reduce_scatter(call& made, const void* send, void* receive, integers counts,
                       MPI_Datatype type, MPI_Op op, MPI_Comm /*comm*/) {
  if (counts.is_null()) return outcome::bad_argument;
  const std::span lengths = std::span(made.on.counts).first(made.on.places.size());
  const auto own_rank = static_cast<std::size_t>(made.on.rank);
  reduced own{collective::reduce_scatter_v, send, receive, 0, counts[own_rank], true, 0, lengths};
  for (std::size_t rank = 0; rank < lengths.size(); ++rank) {
    if (counts[rank] < 0) return outcome::bad_argument;
    if (rank == own_rank) own.follows_others = own.input_count != 0;
    lengths[rank] = static_cast<std::size_t>(counts[rank]);
    own.input_count += counts[rank];
  }
  return reduce_as(made, own, type, op);
}

outcome reduce_scatter_block(call& made, const void* send, void* receive, MPI_Count count,
                             MPI_Datatype type, MPI_Op op, MPI_Comm /*comm*/) {
  reduced own{collective::reduce_scatter, send, receive, count * made.on.size, count};
  own.follows_others = made.on.rank != 0;
  return reduce_as(made, own, type, op);
}

outcome scan(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
             MPI_Op op, MPI_Comm /*comm*/) {
  return reduce_as(made, {collective::inclusive_scan, send, receive, count, count}, type, op);
}

outcome exscan(call& made, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
               MPI_Op op, MPI_Comm /*comm*/) {
  return reduce_as(
      made,
      {collective::exclusive_scan_without_init, send, receive, count, count, made.on.rank != 0},
      type, op);
}

}  // namespace coll::mpi
