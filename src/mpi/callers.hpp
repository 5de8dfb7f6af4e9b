#pragma once

#include <string>
#include <string_view>

// Where in the program a collective was called. A call records only an address, which is turned
// into a function and a source line if it appears in an error.
namespace coll::mpi {

/// For example "MPI_Bcast in [/home/ann/app+0x11d4]". It lasts as long as the process.
const char* place_of_call(const char* function, const void* return_address);

/// Rewrites each such place in a text as "MPI_Bcast in solve (solver.c:12)", as far as the file has
/// symbols and binutils' addr2line is there to read them.
std::string with_source_lines(std::string_view text);

}  // namespace coll::mpi
