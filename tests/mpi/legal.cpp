// Legal programs, which must neither be refused nor hang.

#include <array>
#include <chrono>
#include <filesystem>
#include <iterator>
#include <map>
#include <thread>
#include <vector>

#include "support.hpp"

namespace mpi_test {
namespace {

template <coverage Wanted>
void results() {
  check_reductions(MPI_COMM_WORLD, Wanted);
  check_movements(MPI_COMM_WORLD, Wanted);
}

void communicators() {
  const int rank = rank_in(), ranks = size_of();
  std::array<MPI_Comm, 6> made{};
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, made.data());
  MPI_Comm_split(MPI_COMM_WORLD, rank == 1 ? MPI_UNDEFINED : 0, rank % 2, &made[1]);
  std::array<int, 2> lengths{};
  MPI_Dims_create(ranks, 2, lengths.data());
  MPI_Cart_create(MPI_COMM_WORLD, 2, lengths.data(), std::array{1, 0}.data(), 1, &made[2]);
  MPI_Cart_sub(made[2], std::array{1, 0}.data(), &made[3]);
  MPI_Request duplicating{};
  MPI_Comm_idup(made[0], &made[4], &duplicating);
  MPI_Wait(&duplicating, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)

  MPI_Comm half{}, between{};
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &between);
  int one = 1, others = 0;
  MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, between);
  require(others == ranks - size_of(half));
  MPI_Intercomm_merge(between, rank % 2, &made[5]);

  for (MPI_Comm comm : made) {
    if (comm == MPI_COMM_NULL) continue;
    check_sum(comm, 3);
    std::vector<int> order(static_cast<std::size_t>(size_of(comm))), wanted = order;
    MPI_Allgather(&rank, 1, MPI_INT, order.data(), 1, MPI_INT, comm);
    PMPI_Allgather(&rank, 1, MPI_INT, wanted.data(), 1, MPI_INT, comm);
    require(order == wanted);
    int from_last = rank;
    MPI_Bcast(&from_last, 1, MPI_INT, size_of(comm) - 1, comm);
    require(from_last == wanted.back());
  }
  check_sum(MPI_COMM_SELF);
  MPI_Comm_free(&between);  // The others are left for MPI_Finalize.
}

long count_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void thousands() {
  check_sum(MPI_COMM_WORLD);
  const long before = count_descriptors();
  for (int turn = 0; turn < 3000; ++turn) {
    MPI_Comm copy{};
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    check_sum(copy, turn);
    MPI_Comm_free(&copy);
  }
  require(count_descriptors() <= before + size_of());

  std::vector<MPI_Comm> kept(1500);  // MPICH has about 2,000.
  for (MPI_Comm& copy : kept) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  // Intel MPI itself runs out of memory if it is given collectives on them all.
  for (std::size_t index = 0; index < 100; ++index) check_sum(kept[index]);
  require(count_descriptors() <= before + 70L * size_of());
  for (int turn = 0; turn < 1000; ++turn) check_sum(kept.back(), turn);
  for (MPI_Comm& copy : kept) MPI_Comm_free(&copy);
}

void threads() {
  std::vector<std::jthread> team;
  for (int number = 0; number < 3; ++number) {
    MPI_Comm own{};
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    team.emplace_back([own, number]() mutable {
      for (int turn = 0; turn < 12; ++turn) {
        MPI_Comm copy{};
        MPI_Comm_dup(own, &copy);
        for (int call = 0; call < 20; ++call) check_sum(call % 2 == 0 ? copy : own, number * call);
        MPI_Comm_free(&copy);
      }
      MPI_Comm_free(&own);
    });
  }
}

/// The last rank reaches each collective only once rank 0's MPI has answered it.
void progress() {
  const int rank = rank_in(), last = size_of() - 1;
  std::vector<char> message(std::size_t{16} << 20, static_cast<char>(rank));
  const auto length = static_cast<int>(message.size());
  MPI_Request pending = MPI_REQUEST_NULL;
  for (const bool root_receives : {true, false}) {
    if (rank == 0 && root_receives)
      MPI_Irecv(message.data(), length, MPI_CHAR, last, 0, MPI_COMM_WORLD, &pending);
    if (rank == 0 && !root_receives)
      MPI_Isend(message.data(), length, MPI_CHAR, last, 0, MPI_COMM_WORLD, &pending);
    if (rank == last) {
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
      root_receives
          ? MPI_Ssend(message.data(), length, MPI_CHAR, 0, 0, MPI_COMM_WORLD)
          : MPI_Recv(message.data(), length, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    check_sum(MPI_COMM_WORLD);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
  }
  require(rank != 0 || message.back() == last);

  // Rank 0 never has to wait, and calls MPI for nothing else.
  int value = 0;
  if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, last, 1, MPI_COMM_WORLD, &pending);
  for (int turn = 0, is_sent = 0; is_sent == 0; ++turn) {
    require(turn < 200);
    if (rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (rank == last && turn == 2) MPI_Issend(&rank, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &pending);
    if (rank == last && turn > 2) MPI_Test(&pending, &is_sent, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &is_sent, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Wait(&pending, MPI_STATUS_IGNORE);  // NOLINT(*.MPI-Checker)

  MPI_Request barrier{};
  MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  if (rank == last) MPI_Wait(&barrier, MPI_STATUS_IGNORE);  // NOLINT(*.MPI-Checker)
  check_sum(MPI_COMM_WORLD);
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);  // NOLINT(*.MPI-Checker)
}

/// More calls than it takes to choose between the two libraries.
void repeated() {
  const int rank = rank_in();
  for (int turn = 0; turn < 150; ++turn) {
    std::vector<int> data(50'000, rank == turn % size_of() ? turn : -1);
    MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_INT, turn % size_of(),
              MPI_COMM_WORLD);
    require(data == std::vector<int>(data.size(), turn));

    // Only the root and one sender know that a block is long now and then, or has gaps.
    const int count = turn % 30 == 29 ? 20'000 : 1;
    std::vector<int> counts(static_cast<std::size_t>(size_of()), 0), starts = counts, got(40'000);
    counts[1] = count;
    MPI_Datatype spaced{};
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Gatherv(data.data(), rank == 1 ? count : 0, MPI_INT, got.data(), counts.data(),
                starts.data(), spaced, 0, MPI_COMM_WORLD);
    MPI_Type_free(&spaced);
    const auto last = static_cast<std::size_t>(2 * count - 2);
    require(rank != 0 || (got[last] == turn && got[last + 1] == 0));
  }
}

/// Libraries such as PETSc make their last calls while a communicator's attributes are deleted,
/// which for MPI_COMM_SELF is in MPI_Finalize.
void callback() {
  const auto on_delete = [](MPI_Comm dying, int, void*, void*) {
    MPI_Comm copy{};
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    check_sum(dying, 1);
    MPI_Comm_free(&copy);
    check_sum(MPI_COMM_WORLD);
    return MPI_SUCCESS;
  };
  MPI_Comm half{};
  MPI_Comm_split(MPI_COMM_WORLD, rank_in() / 2, 0, &half);
  for (MPI_Comm comm : std::array<MPI_Comm, 4>{MPI_COMM_SELF, MPI_COMM_SELF, half, half}) {
    int keyval = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &keyval, nullptr);
    MPI_Comm_set_attr(comm, keyval, nullptr);
  }
  MPI_Comm_free(&half);
}

void one_sum() { check_sum(MPI_COMM_WORLD); }

/// fake_cuda.cpp takes an integer of this value for device memory. Only one rank has any.
void device() {
  constexpr int on_device = 0xDE71CE;
  for (const int first : {on_device, 1}) {
    std::array own{rank_in() == 1 ? first : 0, 1};
    MPI_Allreduce(MPI_IN_PLACE, own.data(), 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(own == std::array{first, size_of()});
    own = {rank_in() == 1 ? first : 0, rank_in()};
    MPI_Bcast(own.data(), 2, MPI_INT, 1, MPI_COMM_WORLD);
    require(own == std::array{first, 1});
  }
}

#if MPI_VERSION >= 4
void large() {
  const MPI_Count count = (MPI_Count{1} << 31) + 5;
  std::vector<std::uint8_t> data(static_cast<std::size_t>(count), 1);
  data.back() = 7;
  MPI_Allreduce_c(MPI_IN_PLACE, data.data(), count, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
  require(data.front() == size_of() && data.back() == 7 * size_of());
  data.back() = static_cast<std::uint8_t>(rank_in());
  MPI_Bcast_c(data.data(), count, MPI_BYTE, 1, MPI_COMM_WORLD);
  require(data.back() == 1);
}
#endif

}  // namespace

bool run_legal(const std::string& scenario) {
  const std::map<std::string, void (*)()> all{
      {"every-type", results<coverage::every_type>},
      {"every-call", results<coverage::every_call>},
      {"across-hosts", results<coverage::across_hosts>},
      {"communicators", communicators},
      {"thousands", thousands},
      {"threads", threads},
      {"progress", progress},
      {"repeated", repeated},
      {"callback", callback},
      {"one-sum", one_sum},
      {"device", device},
#if MPI_VERSION >= 4
      {"large", large},
#endif
  };
  if (all.contains(scenario)) all.at(scenario)();
  return all.contains(scenario);
}

}  // namespace mpi_test
