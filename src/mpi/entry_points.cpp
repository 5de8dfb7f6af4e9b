// The symbols that this library exports. Their parameters are taken from <mpi.h>.
//
// Some Fortran bindings call PMPI_X where C would call MPI_X. So each collective's Fortran entry
// point notes its caller and goes on to MPI's own, which converts the arguments; and PMPI_X serves
// the call if there is such a note. Otherwise PMPI_X is MPI's own, as tools expect.

#include <dlfcn.h>
#include <mpi.h>

#include <boost/preprocessor/arithmetic/inc.hpp>
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "collectives.hpp"
#include "intercept.hpp"

// Each row has a function's name in C and in Fortran, how many parameters it has, and what serves
// it. All but the barriers have a second form for large counts.
#define COLL_MPI_BARRIERS(ROW)       \
  ROW(Barrier, barrier, 1, &barrier) \
  ROW(Ibarrier, ibarrier, 2, not_replaced)
#define COLL_MPI_COLLECTIVES(ROW)                                           \
  ROW(Allreduce, allreduce, 6, &allreduce)                                  \
  ROW(Reduce, reduce, 7, &reduce)                                           \
  ROW(Reduce_scatter, reduce_scatter, 6, &reduce_scatter)                   \
  ROW(Reduce_scatter_block, reduce_scatter_block, 6, &reduce_scatter_block) \
  ROW(Scan, scan, 6, &scan)                                                 \
  ROW(Exscan, exscan, 6, &exscan)                                           \
  ROW(Bcast, bcast, 5, &bcast)                                              \
  ROW(Gather, gather, 8, &gather)                                           \
  ROW(Gatherv, gatherv, 9, &gatherv)                                        \
  ROW(Scatter, scatter, 8, &scatter)                                        \
  ROW(Scatterv, scatterv, 9, &scatterv)                                     \
  ROW(Allgather, allgather, 7, &allgather)                                  \
  ROW(Allgatherv, allgatherv, 8, &allgatherv)                               \
  ROW(Alltoall, alltoall, 7, &alltoall)                                     \
  ROW(Alltoallv, alltoallv, 9, &alltoallv)                                  \
  ROW(Alltoallw, alltoallw, 9, not_replaced)                                \
  ROW(Iallreduce, iallreduce, 7, not_replaced)                              \
  ROW(Ireduce, ireduce, 8, not_replaced)                                    \
  ROW(Ireduce_scatter, ireduce_scatter, 7, not_replaced)                    \
  ROW(Ireduce_scatter_block, ireduce_scatter_block, 7, not_replaced)        \
  ROW(Iscan, iscan, 7, not_replaced)                                        \
  ROW(Iexscan, iexscan, 7, not_replaced)                                    \
  ROW(Ibcast, ibcast, 6, not_replaced)                                      \
  ROW(Igather, igather, 9, not_replaced)                                    \
  ROW(Igatherv, igatherv, 10, not_replaced)                                 \
  ROW(Iscatter, iscatter, 9, not_replaced)                                  \
  ROW(Iscatterv, iscatterv, 10, not_replaced)                               \
  ROW(Iallgather, iallgather, 8, not_replaced)                              \
  ROW(Iallgatherv, iallgatherv, 9, not_replaced)                            \
  ROW(Ialltoall, ialltoall, 8, not_replaced)                                \
  ROW(Ialltoallv, ialltoallv, 10, not_replaced)                             \
  ROW(Ialltoallw, ialltoallw, 10, not_replaced)                             \
  ROW(Neighbor_allgather, neighbor_allgather, 7, not_replaced)              \
  ROW(Neighbor_allgatherv, neighbor_allgatherv, 8, not_replaced)            \
  ROW(Neighbor_alltoall, neighbor_alltoall, 7, not_replaced)                \
  ROW(Neighbor_alltoallv, neighbor_alltoallv, 9, not_replaced)              \
  ROW(Neighbor_alltoallw, neighbor_alltoallw, 9, not_replaced)

namespace coll::mpi {
namespace {

template <std::size_t Index, class... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter_of(int (&)(Parameters...));

[[gnu::tls_model("initial-exec")]] constinit thread_local const void* fortran_caller = nullptr;

/// MPI's own function. A module that was opened privately, as Python opens them, has its Fortran
/// bindings where only it can see them.
void* next_definition(const char* name, const void* caller = nullptr) {
  void* found = ::dlsym(RTLD_NEXT, name);
  if (Dl_info module{}; found == nullptr && ::dladdr(caller, &module) != 0)
    found = ::dlsym(::dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  if (found != nullptr) return found;
  std::fprintf(stderr, "coll: MPI's own %s was not found; link libcoll-mpi.so before MPI\n", name);
  std::abort();
}

template <class... Pointers>
void call_binding(void* binding, const void* caller, Pointers... given) {
  fortran_caller = caller;
  reinterpret_cast<void (*)(Pointers...)>(binding)(given...);
  fortran_caller = nullptr;
}

const void* caller_or(const void* own) {
  return fortran_caller != nullptr ? std::exchange(fortran_caller, nullptr) : own;
}

/// The last argument is where the new communicator is put.
template <class... Arguments>
int make_communicator(int (*real)(Arguments...), Arguments... given) {
  const int status = real(given...);
  layer* const running = layer::running;
  if (status != MPI_SUCCESS || running == nullptr || !running->comms) return status;
  MPI_Comm made = *std::get<sizeof...(given) - 1>(std::tie(given...));
  if (made != MPI_COMM_NULL) running->comms->find(made);
  return status;
}

int free_communicator(int (*real)(MPI_Comm*), MPI_Comm* comm) {
  const communicators::freeing_scope scope(comm != nullptr ? *comm : MPI_COMM_NULL);
  return real(comm);
}

template <class... Arguments>
int initialize(int (*real)(Arguments...), Arguments... given) {
  layer::check_library();
  const int status = real(given...);
  if (status == MPI_SUCCESS) layer::start();
  return status;
}

int finalize(int (*real)(), const void* caller) {
  int own_status = MPI_SUCCESS;
  layer::prepare_to_stop(caller_or(caller), &own_status);
  const int status = real();
  layer::prepare_to_stop(caller, nullptr);  // An open session keeps MPI running.
  return status != MPI_SUCCESS ? status : own_status;
}

}  // namespace
}  // namespace coll::mpi

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-*,bugprone-reserved-*,readability-inconsistent-*)

#define COLL_MPI_EXPORT extern "C" __attribute__((visibility("default")))
#define COLL_MPI_PARAMETER(z, index, Name) \
  decltype(coll::mpi::parameter_of<index>(PMPI_##Name)) given##index
#define COLL_MPI_PARAMETERS(Name, count) BOOST_PP_ENUM(count, COLL_MPI_PARAMETER, Name)
#define COLL_MPI_ARGUMENTS(count) BOOST_PP_ENUM_PARAMS(count, given)
#define COLL_MPI_REAL(Name) \
  static const auto real =  \
      reinterpret_cast<decltype(&PMPI_##Name)>(coll::mpi::next_definition("PMPI_" #Name))

#define COLL_MPI_IN_C(Name, count, serve)                                                         \
  namespace coll::mpi {                                                                           \
  constinit function function_##Name{"MPI_" #Name};                                               \
  constexpr auto serve_##Name = serve;                                                            \
  }                                                                                               \
  COLL_MPI_EXPORT int MPI_##Name(COLL_MPI_PARAMETERS(Name, count)) {                              \
    using namespace coll::mpi;                                                                    \
    COLL_MPI_REAL(Name);                                                                          \
    return intercept<serve_##Name>(function_##Name, caller_or(__builtin_return_address(0)), real, \
                                   COLL_MPI_ARGUMENTS(count));                                    \
  }                                                                                               \
  COLL_MPI_EXPORT int PMPI_##Name(COLL_MPI_PARAMETERS(Name, count)) {                             \
    using namespace coll::mpi;                                                                    \
    COLL_MPI_REAL(Name);                                                                          \
    if (fortran_caller == nullptr) return real(COLL_MPI_ARGUMENTS(count));                        \
    return intercept<serve_##Name>(function_##Name, caller_or(nullptr), real,                     \
                                   COLL_MPI_ARGUMENTS(count));                                    \
  }

// Fortran passes everything by address, and adds one for the status.
#define COLL_MPI_BINDING(symbol, count)                                                            \
  COLL_MPI_EXPORT void symbol(BOOST_PP_ENUM_PARAMS(BOOST_PP_INC(count), void* given)) {            \
    static void* const binding = coll::mpi::next_definition(#symbol, __builtin_return_address(0)); \
    coll::mpi::call_binding(binding, __builtin_return_address(0),                                  \
                            COLL_MPI_ARGUMENTS(BOOST_PP_INC(count)));                              \
  }
#ifdef OPEN_MPI  // With the others, these spellings reach MPI_X anyway.
#define COLL_MPI_OTHER_SPELLINGS(name, count) \
  COLL_MPI_BINDING(mpi_##name, count) COLL_MPI_BINDING(mpi_##name##__, count)
#else
#define COLL_MPI_OTHER_SPELLINGS(name, count)
#endif
#define COLL_MPI_IN_FORTRAN(name, count)       \
  COLL_MPI_BINDING(mpi_##name##_, count)       \
  COLL_MPI_BINDING(mpi_##name##_f08_, count)   \
  COLL_MPI_BINDING(mpi_##name##_f08ts_, count) \
  COLL_MPI_OTHER_SPELLINGS(name, count)

#define COLL_MPI_DEFINE(Name, name, count, serve) \
  COLL_MPI_IN_C(Name, count, serve) COLL_MPI_IN_FORTRAN(name, count)
#define COLL_MPI_DEFINE_LARGE(Name, name, count, serve) COLL_MPI_IN_C(Name##_c, count, serve)
COLL_MPI_BARRIERS(COLL_MPI_DEFINE)
COLL_MPI_COLLECTIVES(COLL_MPI_DEFINE)
#if MPI_VERSION >= 4
COLL_MPI_COLLECTIVES(COLL_MPI_DEFINE_LARGE)
#endif

#define COLL_MPI_LIST(Name, name, count, serve) &function_##Name,
#define COLL_MPI_LIST_LARGE(Name, name, count, serve) &function_##Name##_c,
namespace coll::mpi {
std::span<function* const> all_functions() {
  static constexpr std::array all{COLL_MPI_BARRIERS(COLL_MPI_LIST)
                                      COLL_MPI_COLLECTIVES(COLL_MPI_LIST)
#if MPI_VERSION >= 4
                                          COLL_MPI_COLLECTIVES(COLL_MPI_LIST_LARGE)
#endif
  };
  return all;
}
}  // namespace coll::mpi

// These act under either name, so that all ranks take part whatever their language.
#define COLL_MPI_WRAP(Name, count, wrapper)                           \
  COLL_MPI_EXPORT int PMPI_##Name(COLL_MPI_PARAMETERS(Name, count)) { \
    COLL_MPI_REAL(Name);                                              \
    return coll::mpi::wrapper(real, COLL_MPI_ARGUMENTS(count));       \
  }                                                                   \
  COLL_MPI_EXPORT int MPI_##Name(COLL_MPI_PARAMETERS(Name, count)) {  \
    return PMPI_##Name(COLL_MPI_ARGUMENTS(count));                    \
  }
COLL_MPI_WRAP(Init, 2, initialize)
COLL_MPI_WRAP(Init_thread, 4, initialize)
COLL_MPI_WRAP(Comm_dup, 2, make_communicator)
COLL_MPI_WRAP(Comm_dup_with_info, 3, make_communicator)
COLL_MPI_WRAP(Comm_split, 4, make_communicator)
COLL_MPI_WRAP(Comm_split_type, 5, make_communicator)
COLL_MPI_WRAP(Comm_create, 3, make_communicator)
COLL_MPI_WRAP(Comm_create_group, 4, make_communicator)
COLL_MPI_WRAP(Cart_create, 6, make_communicator)
COLL_MPI_WRAP(Cart_sub, 3, make_communicator)
COLL_MPI_WRAP(Comm_free, 1, free_communicator)
COLL_MPI_WRAP(Comm_disconnect, 1, free_communicator)

COLL_MPI_EXPORT int MPI_Finalize() {
  COLL_MPI_REAL(Finalize);
  return coll::mpi::finalize(real, __builtin_return_address(0));
}
COLL_MPI_EXPORT int PMPI_Finalize() __attribute__((alias("MPI_Finalize")));
COLL_MPI_BINDING(mpi_finalize_, 0)
COLL_MPI_BINDING(mpi_finalize_f08_, 0)

// NOLINTEND(readability-identifier-naming,bugprone-macro-*,bugprone-reserved-*,readability-inconsistent-*)
