#pragma once

#include <string_view>

#include <coll/coll.h>

// From exceptions to statuses.
namespace coll::c_interface {

/// Keeps the exception being handled as this thread's latest failure, and returns its status.
int record_failure() noexcept;

/// Calls `work()`, and turns what it throws into a status.
template <class Work>
int guarded(const Work& work) noexcept {
  try {
    work();
    return COLL_SUCCESS;
  } catch (...) {
    return record_failure();
  }
}

/// Throws for a bad argument that concerns no communicator: "<function> was given <what>".
[[noreturn]] void reject(const char* function, std::string_view what);
[[noreturn]] void reject_null(const char* function, const char* role);

template <class T>
void require_given(const char* function, T* pointer, const char* role) {
  if (pointer == nullptr) [[unlikely]] {
    reject_null(function, role);
  }
}

}  // namespace coll::c_interface
