#include "errors.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include <detail/state/call_state.hpp>

#include "callers.hpp"

namespace coll::mpi {
namespace {

/// Inlined, it draws a false warning from g++ 12 at -O3.
[[gnu::noinline]] void replace_all(std::string& text, std::string_view old, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos;)
    text.replace(at, old.size(), by);
}

/// An MPI program chooses no algorithm, and the calls that move data count bytes.
std::string in_terms_of_mpi(std::string text) {
  for (const char* const algorithm : {", automatic", "<automatic>", ", without init"})
    replace_all(text, algorithm, "");
  replace_all(text, "<1-byte struct", "<byte");
  return text;
}

/// coll numbers only the ranks that it connects.
std::string explain_ranks(const context& failed) {
  if (failed.is_whole()) return {};
  std::string text =
      "\n  ranks 0, 1, ... above are those of this host; in the communicator they are";
  for (std::size_t rank = 0; rank < failed.places.size(); ++rank) {
    if (failed.places[rank].host != failed.own_place().host) continue;
    text += detail::concat(failed.places[rank].local == 0 ? " " : ", ", rank);
  }
  return text;
}

/// MPI keeps only a few hundred letters. The handler is given the communicator, so its name can go.
std::string as_error_string(std::string text, const context& failed) {
  replace_all(text,
              detail::concat(" of communicator \"", failed.engine->state().history().name(), "\""),
              "");
  replace_all(text, "  ", " ");
  return text.substr(0, MPI_MAX_ERROR_STRING - 2);
}

/// MPICH keeps no string for a new code of one of its own classes.
int new_error_code(const std::string& text) {
  static const int own_class = [] {
    int made = MPI_ERR_OTHER;
    PMPI_Add_error_class(&made);
    PMPI_Add_error_string(made, "coll found a fault in a collective call");
    return made;
  }();
  int code = own_class;
  if (PMPI_Add_error_code(own_class, &code) == MPI_SUCCESS)
    PMPI_Add_error_string(code, text.c_str());
  return code;
}

}  // namespace

int raise(MPI_Comm comm, context& failed, const error& failure) {
  if (failed.error_code == MPI_SUCCESS) {
    const std::string text =
        in_terms_of_mpi(with_source_lines(failure.what())) + explain_ranks(failed);
    std::fprintf(stderr, "%s\n", text.c_str());
    failed.error_code = new_error_code(as_error_string(text, failed));
  }
  const int code = failed.error_code;  // The handler may free the communicator.
  MPI_Errhandler handler{};
  PMPI_Comm_get_errhandler(comm, &handler);
  if (handler == MPI_ERRORS_ARE_FATAL) {
    // Once the job is aborted, MPICH's launcher drops the output that it has not yet passed on.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    // That is what this handler means. MPICH's would only exit, and may leave other hosts waiting.
    PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  PMPI_Errhandler_free(&handler);
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

}  // namespace coll::mpi
