// The collectives that only move data. They run on bytes, which is all that ranks must agree on.

#include <climits>

#include "across_hosts.hpp"
#include "collectives.hpp"

namespace coll::mpi {
namespace {

using compiled::collective;

/// What stands in for a buffer that was given as MPI_IN_PLACE.
enum class in_place { no, input_in_output, output_in_input, same_buffer };

/// It lasts for one expression. Moving the buffers into it would slow a short call.
struct movement {
  [[nodiscard, gnu::always_inline]] detail::arguments arguments(int rank) const {
    switch (shares) {
      case in_place::input_in_output: return {output.block(rank), output.whole(), root};
      case in_place::output_in_input: return {input.whole(), input.block(rank), root};
      case in_place::same_buffer: return {output.whole(), output.whole(), root};
      default: return {input.whole(), output.whole(), root};
    }
  }

  collective which;
  buffer&& input;
  buffer&& output;
  in_place shares = in_place::no;
  int root = 0;
};

outcome choose_library(call& made, const movement& given, const detail::host_form& form,
                       const detail::arguments& bytes) {
  const ballot own{.bytes = std::max(given.input.longest_block(), given.output.longest_block()),
                   .has_gaps = given.input.has_gaps() || given.output.has_gaps(),
                   .input = given.input.whole().data,
                   .output = given.output.whole().data};
  if (!made.on.is_whole()) {
    const bool fits = own.bytes <= INT_MAX / static_cast<std::size_t>(made.on.size);
    return fits && moves_across_hosts(made, given.which)
               ? made.choose_faster(given.which, own.bytes)
               : outcome::crosses_hosts;
  }
  return made.choose_library(given.which, form, bytes, own);
}

outcome move(call& made, const movement& given) {
  if (!given.input.is_valid() || !given.output.is_valid() || given.root < 0 ||
      given.root >= made.on.size) {
    return outcome::bad_argument;
  }
  const detail::host_form& form = moving_form(given.which);
  detail::arguments bytes = given.arguments(made.on.rank);
  if (const outcome chosen = choose_library(made, given, form, bytes); chosen != outcome::served)
    return chosen;
  const bool is_broadcast = given.which == collective::broadcast;
  const bool is_source = is_broadcast && given.root == made.on.rank;
  if (given.input.has_gaps() || given.output.has_gaps()) [[unlikely]] {
    given.input.stage(true);
    given.output.stage(is_broadcast ? is_source : given.shares != in_place::no);
    bytes = given.arguments(made.on.rank);
  }
  if (made.on.is_whole()) {
    made.run(form, bytes);
  } else {
    move_across_hosts(made, given.which, bytes);
  }
  if (!is_source) given.output.unstage();
  return made.on.is_whole() ? outcome::served : outcome::served_within_hosts;
}

/// Room for the counts and displacements of the input (0) or the output (1).
std::span<std::size_t> room_for(const call& made, std::size_t which) {
  const std::size_t half = made.on.counts.size() / 2;
  return std::span(made.on.counts).subspan(which * half, half);
}

/// Every rank sends one block, which one that `receives` may have in `output` already.
outcome gather_into(call& made, collective which, const void* send, MPI_Count count,
                    MPI_Datatype type, buffer&& output, bool receives, int root = 0) {
  if (receives && send == MPI_IN_PLACE)
    return move(made, {which, {}, std::move(output), in_place::input_in_output, root});
  return move(made,
              {which, {made.types, send, count, type}, std::move(output), in_place::no, root});
}

outcome scatter_from(call& made, collective which, buffer&& input, void* receive, MPI_Count count,
                     MPI_Datatype type, int root) {
  if (made.on.rank == root && receive == MPI_IN_PLACE)
    return move(made, {which, std::move(input), {}, in_place::output_in_input, root});
  return move(made,
              {which, std::move(input), {made.types, receive, count, type}, in_place::no, root});
}

}  // namespace

outcome barrier(call& made, MPI_Comm /*comm*/) {
  if (!made.on.is_whole()) return move(made, {collective::barrier, {}, {}});
  made.run(moving_form(collective::barrier), {});
  return outcome::served;
}

outcome bcast(call& made, void* data, MPI_Count count, MPI_Datatype type, int root,
              MPI_Comm /*comm*/) {
  return move(
      made,
      {collective::broadcast, {}, {made.types, data, count, type}, in_place::same_buffer, root});
}

outcome gather(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
               void* receive, MPI_Count count, MPI_Datatype type, int root, MPI_Comm /*comm*/) {
  const bool is_root = made.on.rank == root;
  return gather_into(made, collective::gather, send, send_count, send_type,
                     is_root ? buffer(made.types, receive, count, type, made.on.size) : buffer(),
                     is_root, root);
}

outcome gatherv(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                void* receive, integers counts, integers displacements, MPI_Datatype type, int root,
                MPI_Comm /*comm*/) {
  const bool is_root = made.on.rank == root;
  return gather_into(
      made, collective::gather_v, send, send_count, send_type,
      is_root ? buffer(made.types, receive, counts, displacements, type, room_for(made, 1))
              : buffer(),
      is_root, root);
}

outcome scatter(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                void* receive, MPI_Count count, MPI_Datatype type, int root, MPI_Comm /*comm*/) {
  const bool is_root = made.on.rank == root;
  return scatter_from(
      made, collective::scatter,
      is_root ? buffer(made.types, send, send_count, send_type, made.on.size) : buffer(), receive,
      count, type, root);
}

outcome scatterv(call& made, const void* send, integers send_counts, integers send_displacements,
                 MPI_Datatype send_type, void* receive, MPI_Count count, MPI_Datatype type,
                 int root, MPI_Comm /*comm*/) {
  const bool is_root = made.on.rank == root;
  return scatter_from(made, collective::scatter_v,
                      is_root ? buffer(made.types, send, send_counts, send_displacements, send_type,
                                       room_for(made, 0))
                              : buffer(),
                      receive, count, type, root);
}

outcome allgather(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                  void* receive, MPI_Count count, MPI_Datatype type, MPI_Comm /*comm*/) {
  return gather_into(made, collective::all_gather, send, send_count, send_type,
                     {made.types, receive, count, type, made.on.size}, true);
}

outcome allgatherv(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                   void* receive, integers counts, integers displacements, MPI_Datatype type,
                   MPI_Comm /*comm*/) {
  return gather_into(made, collective::all_gather_v, send, send_count, send_type,
                     {made.types, receive, counts, displacements, type, room_for(made, 1)}, true);
}

outcome alltoall(call& made, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                 void* receive, MPI_Count count, MPI_Datatype type, MPI_Comm /*comm*/) {
  const bool is_in_place = send == MPI_IN_PLACE;
  return move(
      made, {collective::all_to_all,
             is_in_place ? buffer() : buffer(made.types, send, send_count, send_type, made.on.size),
             {made.types, receive, count, type, made.on.size},
             is_in_place ? in_place::same_buffer : in_place::no});
}

outcome alltoallv(call& made, const void* send, integers send_counts, integers send_displacements,
                  MPI_Datatype send_type, void* receive, integers counts, integers displacements,
                  MPI_Datatype type, MPI_Comm /*comm*/) {
  const bool is_in_place = send == MPI_IN_PLACE;
  return move(made, {collective::all_to_all_v,
                     is_in_place ? buffer()
                                 : buffer(made.types, send, send_counts, send_displacements,
                                          send_type, room_for(made, 0)),
                     {made.types, receive, counts, displacements, type, room_for(made, 1)},
                     is_in_place ? in_place::same_buffer : in_place::no});
}

}  // namespace coll::mpi
