// Waiting for calls that run in the background.

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <utility>

#include "handles.hpp"

namespace coll::c_interface {
namespace {

/// Waits for a request and frees it, whether or not its call fails.
void finish_request(coll_request*& handle) {
  const std::unique_ptr<coll_request> owned(std::exchange(handle, nullptr));
  if (owned) owned->call.wait();
}

}  // namespace

extern "C" {

int coll_wait(coll_request** request) {
  return guarded([&] {
    require_given("coll_wait", request, "pointer to a request");
    finish_request(*request);
  });
}

int coll_test(coll_request** request, int* done) {
  return guarded([&] {
    require_given("coll_test", request, "pointer to a request");
    require_given("coll_test", done, "result");
    std::unique_ptr<coll_request> owned(std::exchange(*request, nullptr));
    *done = 1;  // Also if test() throws.
    if (!owned || owned->call.test()) return;
    *done = 0;
    *request = owned.release();
  });
}

int coll_wait_all(coll_request** requests, size_t count) {
  return guarded([&] {
    if (count != 0) require_given("coll_wait_all", requests, "requests");
    std::exception_ptr first;
    for (coll_request*& each : std::span(requests, count)) {
      try {
        finish_request(each);
      } catch (...) {
        if (!first) first = std::current_exception();
      }
    }
    if (first) std::rethrow_exception(first);
  });
}

}  // extern "C"
}  // namespace coll::c_interface
