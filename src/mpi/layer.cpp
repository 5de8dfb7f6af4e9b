#include "layer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include <coll/mpi.hpp>
#include <detail/config/setting.hpp>
#include <detail/os/dynamic_library.hpp>
#include <detail/state/call_state.hpp>

#include "callers.hpp"
#include "errors.hpp"
#include "report.hpp"

namespace coll::mpi {
namespace {

#ifdef COLL_MPI_WITH_UCX
constexpr bool has_ucx = true;
#else
constexpr bool has_ucx = false;
#endif

#ifdef OPEN_MPI
constexpr bool is_for_open_mpi = true;
#else
constexpr bool is_for_open_mpi = false;
#endif

void* loaded_library(const char* name) { return ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

/// The runtimes of AMD's and Intel's GPUs, whose memory coll cannot tell from the host's.
bool has_other_gpu_runtime() {
  return loaded_library("libhsa-runtime64.so.1") != nullptr ||
         (detail::variable("I_MPI_OFFLOAD") && detail::variable("I_MPI_OFFLOAD").text() != "0") ||
         loaded_library("libze_intel_gpu.so.1") != nullptr;
}

bool wants_report() {
  const detail::setting given = detail::variable("COLL_MPI_REPORT");
  const std::string text = detail::lower_case(given.text());
  if (!given || text == "0" || text == "no" || text == "off" || text == "false") return false;
  if (text != "1" && text != "yes" && text != "on" && text != "true") {
    std::fprintf(stderr, "coll: COLL_MPI_REPORT is \"%s\", but must be 1 or 0; taking it for 1\n",
                 given.text().c_str());
  }
  return true;
}

/// A rank without this library would take its collectives for the program's. A nonblocking barrier
/// matches no blocking call, and MPI_Init returns on all ranks at about the same time.
void check_that_all_ranks_have_it(int rank) {
  using clock = std::chrono::steady_clock;
  const clock::time_point start = clock::now();
  MPI_Request barrier = MPI_REQUEST_NULL;
  PMPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  bool has_warned = false;
  for (int is_done = 0; PMPI_Test(&barrier, &is_done, MPI_STATUS_IGNORE), is_done == 0;) {
    std::this_thread::yield();
    const clock::duration waited = clock::now() - start;
    const bool gives_up = waited > std::chrono::minutes(5);
    if (gives_up || (waited > std::chrono::seconds(10) && !std::exchange(has_warned, true))) {
      std::fprintf(
          stderr,
          "coll: rank %d %s the other ranks in MPI_Init. Every rank must load "
          "libcoll-mpi.so; with Open MPI on several hosts, pass -x LD_PRELOAD to mpiexec\n",
          rank, gives_up ? "gives up on" : "is still waiting for");
    }
    if (gives_up) PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
}

/// Collective over the world.
bool holds_everywhere(bool holds) {
  int all = holds ? 1 : 0;
  PMPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return all != 0;
}

bool reaches_all_by_rdma(const communicator& world) {
  const detail::job& job = *detail::access::context(world).state().owner();
  const std::vector<int>& host_of = job.facts().host_of;
  for (std::size_t peer = 0; peer < host_of.size(); ++peer) {
    const bool is_far = host_of[peer] != host_of[static_cast<std::size_t>(world.rank())];
    if (is_far && job.rdma_route(static_cast<int>(peer)).empty()) return false;
  }
  return true;
}

}  // namespace

void layer::check_library() {
  std::string version(std::size_t{1} << 16, '\0');  // The other kind's limit may be the longer.
  int length = 0;
  PMPI_Get_library_version(version.data(), &length);
  const bool is_open_mpi = ::dlsym(RTLD_NEXT, "ompi_mpi_comm_world") != nullptr &&
                           !version.starts_with("MPICH") && !version.starts_with("Intel");
  if (is_open_mpi == is_for_open_mpi) return;
  std::fprintf(
      stderr,
      "coll: this libcoll-mpi.so was built for %s, but the program uses %s. Build it again "
      "with -DMPI_CXX_COMPILER= set to that MPI's mpicxx\n",
      is_for_open_mpi ? "Open MPI" : "MPICH or Intel MPI",
      version.substr(0, version.find_first_of(std::string_view(",\n\0", 3))).c_str());
  std::_Exit(EXIT_FAILURE);
}

void layer::start() {
  if (running != nullptr) return;
  running = new layer;
  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the oldest last.
  int keyval = MPI_KEYVAL_INVALID;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, &stop, &keyval, nullptr);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
  PMPI_Comm_free_keyval(&keyval);
}

void layer::prepare_to_stop(const void* caller, int* status) {
  if (running == nullptr) return;
  running->finalize_caller_ = caller;
  running->finalize_status_ = status;
}

bool layer::is_device_memory(const void* address) const {
  constexpr int memory_type = 2;  // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
  constexpr unsigned host_memory = 1;
  unsigned type = host_memory;
  return cuda_pointer_attribute_ != nullptr &&
         cuda_pointer_attribute_(&type, memory_type, reinterpret_cast<std::uintptr_t>(address)) ==
             0 &&
         type != host_memory;
}

layer::layer() {
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  check_that_all_ranks_have_it(rank_);
  // An MPI that takes device buffers has loaded their runtime by now.
  if (void* const cuda = loaded_library("libcuda.so.1")) {
    cuda_pointer_attribute_ =
        detail::find_symbol<int(void*, int, unsigned long long)>("cuPointerGetAttribute", cuda);
  }
  const std::string transport = detail::lower_case(detail::variable("COLL_TRANSPORT").text());
  std::array<int, 5> anywhere{wants_report(), cuda_pointer_attribute_ != nullptr,
                              has_other_gpu_runtime(), transport == "tcp",
                              !has_ucx || transport == "shm"};
  PMPI_Allreduce(MPI_IN_PLACE, anywhere.data(), anywhere.size(), MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  const auto [report, cuda, other_gpu, only_tcp, no_rdma] = anywhere;
  reports = report != 0;
  has_devices = cuda != 0;
  if (other_gpu != 0) {
    why_unused = outcome::device_buffer;
  } else if (only_tcp != 0) {
    why_unused = outcome::crosses_hosts;
  } else {
    connect(no_rdma == 0);
  }
}

layer::~layer() {
  comms.reset();
  if (host != MPI_COMM_NULL) PMPI_Comm_free(&host);
}

int layer::stop(MPI_Comm /*self*/, int /*keyval*/, void* /*value*/, void* /*state*/) {
  layer& own = *running;
  if (own.comms) own.close(*own.comms);
  if (own.reports) print_report();
  delete std::exchange(running, nullptr);
  return MPI_SUCCESS;
}

void layer::close(communicators& all) const {
  all.close_all_but_world();
  context* const world = all.find(MPI_COMM_WORLD).through.get();
  if (world == nullptr || world->error_code != MPI_SUCCESS) return;
  try {
    all.check_last_calls(place_of_call("MPI_Finalize", finalize_caller_));
  } catch (const error& failure) {
    const int status = raise(MPI_COMM_WORLD, *world, failure);
    if (finalize_status_ != nullptr) *finalize_status_ = status;
  }
}

void layer::connect(bool may_use_rdma) {
  int ranks = 0;
  int near = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  PMPI_Comm_set_errhandler(host, MPI_ERRORS_RETURN);
  PMPI_Comm_size(host, &near);

  // MPI lets a rank be late, or stopped in a debugger, for any length of time.
  options given;
  if (!detail::variable("COLL_TIMEOUT")) given.timeout = never;
  if (!detail::variable("COLL_SILENCE_TIMEOUT")) given.silence_timeout = never;

  std::vector<int> host_of(static_cast<std::size_t>(ranks));
  if (may_use_rdma && near < ranks) {
    std::optional<communicator> all = try_connect(MPI_COMM_WORLD, given);
    if (holds_everywhere(all && reaches_all_by_rdma(*all)) && all)
      return void(comms.emplace(std::move(*all), host_of));
  }
  if (!detail::variable("COLL_TRANSPORT")) given.transport = "shm";
  std::optional<communicator> local = try_connect(host, given);
  if (!holds_everywhere(local.has_value()) || !local) return;
  int first = rank_;
  PMPI_Bcast(&first, 1, MPI_INT, 0, host);
  PMPI_Allgather(&first, 1, MPI_INT, host_of.data(), 1, MPI_INT, MPI_COMM_WORLD);
  comms.emplace(std::move(*local), std::move(host_of));
}

std::optional<communicator> layer::try_connect(MPI_Comm ranks, const options& given) const {
  int rank = 0;
  PMPI_Comm_rank(ranks, &rank);
  try {
    return from_mpi(ranks, given);
  } catch (const error& failure) {
    if (rank == 0) {
      std::fprintf(stderr, "%s\ncoll: could not start on rank %d, so MPI runs the collectives\n",
                   failure.what(), rank_);
    }
    return std::nullopt;
  }
}

}  // namespace coll::mpi
