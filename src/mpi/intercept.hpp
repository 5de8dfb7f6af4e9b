#pragma once

#include <mpi.h>

#include <chrono>
#include <new>
#include <tuple>
#include <utility>

#include "call.hpp"
#include "callers.hpp"
#include "errors.hpp"
#include "layer.hpp"
#include "report.hpp"

// The one path from a collective's entry point to coll or to MPI.
namespace coll::mpi {

/// In place of a function of collectives.hpp, for a call that is only counted.
inline constexpr std::nullptr_t not_replaced = nullptr;

template <auto Serve, class... Arguments>
[[gnu::always_inline]] inline int serve_or_pass_on(layer& running, const function& called,
                                                   const void* caller, outcome& result,
                                                   int (*real)(Arguments...), Arguments... given) {
  MPI_Comm comm = std::get<sizeof...(given) - 1>(std::tie(given...));
  if (!running.comms || comm == MPI_COMM_NULL || comm == MPI_Comm{}) [[unlikely]] {
    result = running.comms ? outcome::bad_argument : running.why_unused;
    return real(given...);
  }
  attachment& own = running.comms->find(comm);
  if (!own.through) [[unlikely]] {
    running.comms->count_call(comm, own);
    result = own.why_not;
    if (!own.through) return real(given...);
  }
  call made(running, comm, *own.through, place_of_call(called.name, caller));
  result = outcome::served;
  try {
    result = Serve(made, given...);
  } catch (const error& failure) {
    return raise(comm, made.on, failure);
  } catch (const mpi_failure& failure) {
    PMPI_Comm_call_errhandler(comm, failure.code);
    return failure.code;
  } catch (const std::bad_alloc&) {
    made.on.engine->abort("it ran out of memory");
    PMPI_Comm_call_errhandler(comm, MPI_ERR_NO_MEM);
    return MPI_ERR_NO_MEM;
  }
  const int status = is_served(result) ? MPI_SUCCESS : real(given...);
  if (status == MPI_SUCCESS) made.stop_timing();
  // A rank that always comes last would never wait, and so never let its messages move.
  if (is_served(result) && ++made.on.calls % 8 == 0) let_mpi_progress();
  return status;
}

/// `real` is MPI's own function.
template <auto Serve, class... Arguments>
int intercept(function& called, const void* caller, int (*real)(Arguments...), Arguments... given) {
  using clock = std::chrono::steady_clock;
  layer* const running = layer::running;
  if (running == nullptr) return real(given...);
  const clock::time_point start = running->reports ? clock::now() : clock::time_point();
  outcome result = outcome::not_replaced;
  int status = MPI_SUCCESS;
  if constexpr (std::is_null_pointer_v<decltype(Serve)>) {
    status = real(given...);
  } else {
    status = serve_or_pass_on<Serve>(*running, called, caller, result, real, given...);
  }
  if (running->reports) called.count(result, clock::now() - start);
  return status;
}

}  // namespace coll::mpi
