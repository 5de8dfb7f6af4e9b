// Every collective that moves data, against MPI's own. The ranks describe the same integers by
// different datatypes, and every byte of the buffers is compared, the gaps too.

#include <array>
#include <functional>
#include <vector>

#include "support.hpp"

namespace mpi_test {
namespace {

/// A way to describe groups of four integers.
struct description {
  MPI_Datatype type;
  int per_group;
};

std::vector<description> make_descriptions() {
  std::vector<description> all(7, {MPI_INT, 1});
  all[0].per_group = 4;
  MPI_Type_contiguous(4, MPI_INT, &all[1].type);
  MPI_Type_vector(2, 2, 3, MPI_INT, &all[2].type);
  // These have no gaps. The first two are not in the order of memory, and the last starts late.
  const std::array lengths{2, 2};
  const std::array swapped{2, 0};
  MPI_Type_indexed(2, lengths.data(), swapped.data(), MPI_INT, &all[3].type);
  const std::array<MPI_Datatype, 2> ints{MPI_INT, MPI_INT};
  MPI_Type_create_struct(2, lengths.data(), std::array<MPI_Aint, 2>{8, 0}.data(), ints.data(),
                         &all[4].type);
  MPI_Type_create_struct(2, lengths.data(), std::array<MPI_Aint, 2>{8, 16}.data(), ints.data(),
                         &all[5].type);
  MPI_Type_vector(2, 2, -2, MPI_INT, &all[6].type);
  for (std::size_t index = 1; index < all.size(); ++index) MPI_Type_commit(&all[index].type);
  return all;
}

/// Blocks of differing lengths, with room between them, last to first and some before the address.
struct blocks {
  blocks(int ranks, int groups, int per_group, const std::function<int(int)>& share) {
    for (int rank = 0; rank < ranks; ++rank) {
      counts.push_back(groups * share(rank) * per_group);
      starts.push_back((ranks / 2 - rank) * (2 * groups + 1) * per_group);
    }
  }

  std::vector<int> counts, starts;
};

void check(MPI_Comm comm, const description& from, const description& to, int groups, int root,
           bool in_place, coverage calls) {
  const int rank = rank_in(comm), ranks = size_of(comm);
  const int sent = groups * from.per_group, count = groups * to.per_group;
  const std::size_t half =
      8 + 5 * static_cast<std::size_t>(ranks) * (2 * static_cast<std::size_t>(groups) + 1);
  std::vector<int> input(2 * half), start(2 * half);
  for (std::size_t at = 0; at < input.size(); ++at) {
    input[at] = static_cast<int>(at) * 64 + rank;
    start[at] = -input[at];
  }
  const int* const in = &input[half];
  const bool is_root = rank == root;
  const void* const send = in_place ? MPI_IN_PLACE : in;
  const void* const send_to_root = in_place && is_root ? MPI_IN_PLACE : in;
  // `call` gets where to write, and whether to use MPI's own function.
  const auto compare = [&](const std::string& name, const std::function<void(int*, bool)>& call) {
    if (calls == coverage::across_hosts && name != "bcast" && name != "allgather") return;
    std::vector<int> got = start, wanted = start;
    call(&got[half], false);
    call(&wanted[half], true);
    require(got == wanted, name + " of " + std::to_string(groups) + (in_place ? " in place" : ""));
  };
  const auto share = [](int owner) { return (owner + 1) % 3; };
  const blocks sources(ranks, groups, from.per_group, share),
      targets(ranks, groups, to.per_group, share);
  const auto pair_share = [&](int peer) { return (rank + peer) % 3; };
  const blocks to_each(ranks, groups, from.per_group, pair_share);
  const blocks from_each(ranks, groups, to.per_group, pair_share);

  compare("bcast", [&](int* out, bool real) {
    (real ? PMPI_Bcast : MPI_Bcast)(out, count, to.type, root, comm);
  });
  compare("gather", [&](int* out, bool real) {
    (real ? PMPI_Gather : MPI_Gather)(send_to_root, sent, from.type, is_root ? out : nullptr, count,
                                      is_root ? to.type : MPI_DATATYPE_NULL, root, comm);
  });
  compare("gatherv", [&](int* out, bool real) {
    (real ? PMPI_Gatherv : MPI_Gatherv)(send_to_root, sent * share(rank), from.type, out,
                                        is_root ? targets.counts.data() : nullptr,
                                        targets.starts.data(), to.type, root, comm);
  });
  compare("scatter", [&](int* out, bool real) {
    (real ? PMPI_Scatter : MPI_Scatter)(is_root ? in : nullptr, sent, from.type,
                                        in_place && is_root ? MPI_IN_PLACE : out, count, to.type,
                                        root, comm);
  });
  compare("scatterv", [&](int* out, bool real) {
    (real ? PMPI_Scatterv : MPI_Scatterv)(in, sources.counts.data(), sources.starts.data(),
                                          from.type, in_place && is_root ? MPI_IN_PLACE : out,
                                          count * share(rank), to.type, root, comm);
  });
  compare("allgather", [&](int* out, bool real) {
    (real ? PMPI_Allgather : MPI_Allgather)(send, sent, from.type, out, count, to.type, comm);
  });
  compare("allgatherv", [&](int* out, bool real) {
    (real ? PMPI_Allgatherv : MPI_Allgatherv)(send, sent * share(rank), from.type, out,
                                              targets.counts.data(), targets.starts.data(), to.type,
                                              comm);
  });
  compare("alltoall", [&](int* out, bool real) {
    (real ? PMPI_Alltoall : MPI_Alltoall)(send, sent, from.type, out, count, to.type, comm);
  });
  const auto all_to_all_v = [&](int* out, bool real) {
    (real ? PMPI_Alltoallv : MPI_Alltoallv)(send, to_each.counts.data(), to_each.starts.data(),
                                            from.type, out, from_each.counts.data(),
                                            from_each.starts.data(), to.type, comm);
  };
  compare("alltoallv", all_to_all_v);
#if MPI_VERSION >= 4
  compare("alltoallv_c", [&](int* out, bool real) {
    if (real) return all_to_all_v(out, true);
    const auto wide = []<class Wide>(const std::vector<int>& list, Wide /*type*/) {
      return std::vector<Wide>(list.begin(), list.end());
    };
    MPI_Alltoallv_c(send, wide(to_each.counts, MPI_Count{}).data(),
                    wide(to_each.starts, MPI_Aint{}).data(), from.type, out,
                    wide(from_each.counts, MPI_Count{}).data(),
                    wide(from_each.starts, MPI_Aint{}).data(), to.type, comm);
  });
#endif
  MPI_Barrier(comm);
}

/// A root's buffer may be memory that cannot be written, and a datatype may hold an address.
void check_unusual_buffers(MPI_Comm comm) {
  static constexpr std::array<int, 64> constant{7, 8, 9};
  const bool is_root = rank_in(comm) == 0;
  std::array<int, 3> got{};
  MPI_Bcast(is_root ? const_cast<int*>(constant.data()) : got.data(), 3, MPI_INT, 0, comm);
  require(is_root || got == std::array{7, 8, 9});
  MPI_Scatter(constant.data(), 1, MPI_INT, is_root ? MPI_IN_PLACE : got.data(), 1, MPI_INT, 0,
              comm);
  require(is_root || got[0] == constant[static_cast<std::size_t>(rank_in(comm))]);

  int first = is_root ? 1 : 0;
  std::vector<double> second{is_root ? 2.0 : 0.0};
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&first, addresses.data());
  MPI_Get_address(second.data(), &addresses[1]);
  MPI_Datatype both{};
  MPI_Type_create_struct(2, std::array{1, 1}.data(), addresses.data(),
                         std::array<MPI_Datatype, 2>{MPI_INT, MPI_DOUBLE}.data(), &both);
  MPI_Type_commit(&both);
  MPI_Bcast(MPI_BOTTOM, 1, both, 0, comm);
  MPI_Type_free(&both);
  require(first == 1 && second[0] == 2.0);
}

}  // namespace

void check_movements(MPI_Comm comm, coverage wanted) {
  std::vector<description> ways = make_descriptions();
  const auto rank = static_cast<std::size_t>(rank_in(comm));
  for (const bool in_place : {false, true}) {
    for (std::size_t turn = 0; turn < ways.size(); ++turn) {
      check(comm, ways[(turn + rank) % ways.size()], ways[(2 * turn + 3 * rank) % ways.size()], 3,
            static_cast<int>(turn) % size_of(comm), in_place, wanted);
    }
    check(comm, ways[0], ways[0], 0, 0, in_place, wanted);
    check(comm, ways[rank % 2], ways[1], 9001, 1 % size_of(comm), in_place, wanted);
    check(comm, ways[0], ways[rank == 1 ? 2 : 0], 300, 0, in_place, wanted);
  }
  check_unusual_buffers(comm);
  for (std::size_t index = 1; index < ways.size(); ++index) MPI_Type_free(&ways[index].type);
}

}  // namespace mpi_test
