#pragma once

#include <nccl.h>

#include <stdexcept>
#include <string>

// From exceptions to NCCL's results.
namespace coll::nccl {

/// An error that is this layer's own, and fails no communicator.
class refusal : public std::runtime_error {
 public:
  refusal(ncclResult_t given, const std::string& why)
      : std::runtime_error("coll: " + why), result(given) {}

  ncclResult_t result;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw refusal(ncclInvalidArgument, otherwise);
}

/// Call while handling an exception. It keeps the message for ncclGetLastError, and prints it if it
/// is new. `rank` is the caller's, or -1.
ncclResult_t result_of_exception(int rank) noexcept;

std::string last_error();

template <class Work>
ncclResult_t guarded(const Work& work, const int& rank = -1) noexcept {
  try {
    work();
    return ncclSuccess;
  } catch (...) {
    return result_of_exception(rank);
  }
}

/// Returns an error that says so.
ncclResult_t unsupported(const char* what) noexcept;

}  // namespace coll::nccl
