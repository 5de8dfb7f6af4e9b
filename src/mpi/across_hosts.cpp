#include "across_hosts.hpp"

#include <climits>
#include <cstring>
#include <memory>
#include <span>

#include "errors.hpp"

namespace coll::mpi {
namespace {

using compiled::collective;
using side = detail::arguments::side;

/// From this length, all ranks of a host share the work of crossing the network.
constexpr std::size_t shortest_shared = 32 * detail::kibibyte;

side as_bytes(const side& elements, std::size_t stride) {
  return {elements.data, elements.size * stride};
}

void broadcast_within_host(const call& made, const side& data, int root) {
  made.run(moving_form(collective::broadcast), {data, data, root});
}

/// The local number of the ranks that cross the network for a root: its own if all hosts have one.
int leader_for(const call& made, const context::place& root) {
  return made.on.is_regular ? root.local : 0;
}

void barrier_across(const call& made, MPI_Comm across) {
  made.run(moving_form(collective::gather), {});
  if (made.on.own_place().local == 0) check(PMPI_Barrier(across));
  broadcast_within_host(made, {}, 0);
}

void broadcast_across(const call& made, MPI_Comm across, const side& data, int root_rank) {
  const context::place root = made.on.places[static_cast<std::size_t>(root_rank)];
  const int leader = leader_for(made, root);
  const bool goes_first = made.on.own_place().host == root.host && root.local != leader;
  if (goes_first) broadcast_within_host(made, data, root.local);
  if (made.on.own_place().local == leader)
    check(PMPI_Bcast(data.data, static_cast<int>(data.size), MPI_BYTE, root.host, across));
  if (!goes_first) broadcast_within_host(made, data, leader);
}

void all_gather_across(const call& made, MPI_Comm across, const detail::arguments& given) {
  const std::size_t share = given.output.size / static_cast<std::size_t>(made.on.hosts);
  std::byte* const own =
      given.output.data + static_cast<std::size_t>(made.on.own_place().host) * share;
  made.run(moving_form(collective::gather), {given.input, {own, share}});
  if (made.on.own_place().local == 0) {
    check(PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, given.output.data, static_cast<int>(share),
                         MPI_BYTE, across));
  }
  broadcast_within_host(made, given.output, 0);
}

/// Each rank of a host reduces one part there, and then with the ranks that have it elsewhere.
void all_reduce_in_parts(const call& made, MPI_Comm across, operation& with,
                         const detail::arguments& given) {
  const auto parts = static_cast<std::size_t>(made.on.engine->size());
  const auto own = static_cast<std::size_t>(made.on.own_place().local);
  const auto start_of = [&](std::size_t part) { return given.input.size * part / parts; };
  const std::span counts = std::span(made.on.counts).first(parts);
  for (std::size_t part = 0; part < parts; ++part)
    counts[part] = start_of(part + 1) - start_of(part);
  const side part{given.output.data + start_of(own) * with.stride(), counts[own]};
  with.run(made, collective::reduce_scatter_v,
           {{given.input.data, given.input.size, counts}, part});
  check(PMPI_Allreduce(MPI_IN_PLACE, part.data, static_cast<int>(part.size), with.type, with.op,
                       across));
  for (std::size_t& each : counts) each *= with.stride();
  made.run(moving_form(collective::all_gather_v),
           {as_bytes(part, with.stride()),
            {given.output.data, given.output.size * with.stride(), counts}});
}

void all_reduce_across(const call& made, MPI_Comm across, operation& with,
                       const detail::arguments& given) {
  const side result = as_bytes(given.output, with.stride());
  if (made.on.is_regular && result.size >= shortest_shared)
    return all_reduce_in_parts(made, across, with, given);
  with.run(made, collective::reduce, given);
  if (made.on.own_place().local == 0) {
    check(PMPI_Allreduce(MPI_IN_PLACE, result.data, static_cast<int>(given.output.size), with.type,
                         with.op, across));
  }
  broadcast_within_host(made, result, 0);
}

/// The root is its host's leader. It is not in place there, since MPICH 4.0 then crashes.
void reduce_across(const call& made, MPI_Comm across, operation& with,
                   const detail::arguments& given) {
  const context::place root = made.on.places[static_cast<std::size_t>(given.root)];
  const bool leads = made.on.own_place().local == root.local;
  const std::size_t count = given.input.size;
  const auto partial =
      leads ? std::make_unique_for_overwrite<std::byte[]>(count * with.stride()) : nullptr;
  with.run(made, collective::reduce, {given.input, {partial.get(), count}, root.local});
  if (!leads) return;
  check(PMPI_Reduce(partial.get(), given.output.data, static_cast<int>(count), with.type, with.op,
                    root.host, across));
}

}  // namespace

bool moves_across_hosts(const call& made, collective which) {
  if (which == collective::barrier) return true;
  if (made.may_be_on_device()) return false;
  return which == collective::broadcast ||
         (which == collective::all_gather && made.on.is_regular && made.on.is_blocked);
}

void move_across_hosts(const call& made, collective which, const detail::arguments& given) {
  MPI_Comm across = made.across();
  if (which == collective::barrier) return barrier_across(made, across);
  if (which == collective::all_gather) return all_gather_across(made, across, given);
  broadcast_across(made, across, given.output, given.root);
}

bool reduces_across_hosts(const call& made, const operation& with, collective which,
                          const detail::arguments& given) {
  // The others would need a vote, and so a further trip across the network.
  if (with.is_users() || made.may_be_on_device() || given.input.size > INT_MAX) return false;
  const context::place& root = made.on.places[static_cast<std::size_t>(given.root)];
  const bool is_short = given.input.size * with.stride() < shortest_shared;
  if (which == collective::all_reduce) return is_short || made.on.is_regular;
  return which == collective::reduce && is_short && leader_for(made, root) == root.local;
}

void reduce_across_hosts(const call& made, operation& with, collective which,
                         const detail::arguments& given) {
  MPI_Comm across = made.across();
  if (which == collective::all_reduce) return all_reduce_across(made, across, with, given);
  reduce_across(made, across, with, given);
}

}  // namespace coll::mpi
