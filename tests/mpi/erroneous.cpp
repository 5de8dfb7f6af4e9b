// Erroneous programs, which must get a diagnosis through the communicator's error handler.

#include <array>
#include <map>
#include <vector>

#include "support.hpp"

namespace mpi_test {
namespace {

int class_of(int code) {
  int found = MPI_SUCCESS;
  MPI_Error_class(code, &found);
  return found;
}

int reduce_differing_counts(MPI_Comm comm) {
  std::array<float, 7> data{};
  const int count = rank_in() == 1 ? 5 : 7;
  return MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_FLOAT, MPI_SUM, comm);  // the line
}

void counts() { reduce_differing_counts(MPI_COMM_WORLD); }

/// One length is timed against MPI, and the other is not.
void long_and_short() {
  std::vector<char> data(100'000);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, data.data(), rank_in() == 0 ? 10'000 : 10, MPI_CHAR,
                MPI_COMM_WORLD);
}

void skipped() {
  MPI_Comm part{};
  MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
  if (rank_in() != 1) MPI_Barrier(part);
}

void extra() {
  int value = 0;
  if (rank_in() == 0) MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

/// No rank waits, since each takes itself for the root.
void all_roots() {
  MPI_Comm copy{};
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  int value = 0;
  MPI_Bcast(&value, 1, MPI_INT, rank_in(), copy);
  MPI_Comm_free(&copy);
}

int handler_calls = 0;
void count_call(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handler_calls; }

void handled() {
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(&count_call, &handler);
  for (int turn = 1; turn <= 2; ++turn) {
    MPI_Comm copy{};
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_errhandler(copy, handler);
    check_sum(copy);
    const int code = reduce_differing_counts(copy);
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    require(std::string(text.data()).find("(count=5)") != std::string::npos, text.data());
    require(MPI_Barrier(copy) == code && handler_calls == 2 * turn);
    check_sum(MPI_COMM_WORLD);
    MPI_Comm_free(&copy);
  }
}

/// MPI itself refuses these, and the communicator goes on working.
void arguments() {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::array<double, 2> in{}, out{};
  const auto reduce = [&](int count, MPI_Datatype type, MPI_Op op, int root) {
    const int own = MPI_Reduce(in.data(), out.data(), count, type, op, root, MPI_COMM_WORLD);
    const int real = PMPI_Reduce(in.data(), out.data(), count, type, op, root, MPI_COMM_WORLD);
    require(class_of(own) == class_of(real));
    return class_of(own);
  };
  require(reduce(-1, MPI_DOUBLE, MPI_SUM, 0) != MPI_SUCCESS);
  require(reduce(1, MPI_DATATYPE_NULL, MPI_SUM, 0) != MPI_SUCCESS);
  require(reduce(1, MPI_DOUBLE, MPI_OP_NULL, 0) != MPI_SUCCESS);
  require(reduce(1, MPI_DOUBLE, MPI_SUM, size_of()) != MPI_SUCCESS);
  require(reduce(1, MPI_DOUBLE, MPI_BAND, 0) != MPI_SUCCESS);
  require(class_of(MPI_Bcast(in.data(), -1, MPI_INT, 0, MPI_COMM_WORLD)) == MPI_ERR_COUNT);
  check_sum(MPI_COMM_WORLD);
}

}  // namespace

bool run_erroneous(const std::string& scenario) {
  const std::map<std::string, void (*)()> all{
      {"counts", counts},      {"all-roots", all_roots}, {"long-and-short", long_and_short},
      {"skipped", skipped},    {"extra", extra},         {"handled", handled},
      {"arguments", arguments}};
  if (all.contains(scenario)) all.at(scenario)();
  return all.contains(scenario);
}

}  // namespace mpi_test
