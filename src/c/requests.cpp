// Waiting for calls that run in the background.

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "handles.hpp"

namespace coll::c_interface {
namespace {

/// Waits for a request and frees it, whether or not its call fails.
void finish_request(coll_request*& handle) {
  const std::unique_ptr<coll_request> owned(std::exchange(handle, nullptr));
  if (owned) owned->outputs.store(owned->call.status());
}

/// Whether its call has finished or failed.
bool has_ended(coll_request& handle) {
  try {
    return handle.call.test();
  } catch (...) {
    return true;  // finish_request() throws it again.
  }
}

/// Returns the index of one that has ended, or the size of the array if all are null.
std::size_t await_any(std::span<coll_request*> handles) {
  const auto find_ended = [handles] {
    const auto ended = std::ranges::find_if(
        handles, [](coll_request* each) { return each != nullptr && has_ended(*each); });
    return static_cast<std::size_t>(ended - handles.begin());
  };
  // wait_any() passes over a failure that it has thrown, though another index was returned then.
  if (const std::size_t index = find_ended(); index != handles.size()) return index;
  request none;
  std::vector<std::reference_wrapper<request>> calls;
  calls.reserve(handles.size());
  for (coll_request* each : handles) calls.emplace_back(each != nullptr ? each->call : none);
  try {
    return wait_any(calls);
  } catch (...) {
    // It has not said which one failed, but that one has ended too.
    const std::size_t index = find_ended();
    if (index == handles.size()) throw;
    return index;
  }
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
    *done = *request == nullptr || has_ended(**request) ? 1 : 0;
    if (*done != 0) finish_request(*request);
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

int coll_wait_any(coll_request** requests, size_t count, size_t* index) {
  return guarded([&] {
    require_given("coll_wait_any", index, "result");
    *index = count;
    if (count != 0) require_given("coll_wait_any", requests, "requests");
    const std::span handles(requests, count);
    *index = await_any(handles);
    if (*index != count) finish_request(handles[*index]);
  });
}

int coll_cancel(coll_request** request, int* cancelled) {
  return guarded([&] {
    require_given("coll_cancel", cancelled, "result");
    *cancelled = 0;
    require_given("coll_cancel", request, "pointer to a request");
    if (*request == nullptr || !(*request)->call.cancel()) return;
    *cancelled = 1;
    finish_request(*request);
  });
}

}  // extern "C"
}  // namespace coll::c_interface
