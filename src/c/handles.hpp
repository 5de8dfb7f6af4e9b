#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include <coll/coll.h>
#include <coll/communicator.hpp>
#include <coll/request.hpp>
#include <detail/state/call_state.hpp>

#include "errors.hpp"

// What the handles point to, and the way from a C function to the communicator behind one.

struct coll_comm {
  explicit coll_comm(std::unique_ptr<coll::detail::host_engine> made)
      : engine(std::move(made)), timeout(engine->timeout()) {}

  std::unique_ptr<coll::detail::host_engine> engine;
  std::atomic<coll::detail::seconds> timeout;
};

namespace coll::c_interface {

/// Where the caller wants the facts of a message. Each may be null.
struct status_outputs {
  void store(const message_status& found) const {
    if (source != nullptr) *source = found.source;
    if (tag != nullptr) *tag = found.tag;
    if (count != nullptr) *count = found.count;
  }

  int* source = nullptr;
  int* tag = nullptr;
  std::size_t* count = nullptr;
};

}  // namespace coll::c_interface

struct coll_request {
  coll::request call;
  coll::c_interface::status_outputs outputs;
};

namespace coll::c_interface {

/// A C function that is running on a communicator.
class entry {
 public:
  entry(const char* function, coll_comm& comm) : function_(function), comm_(comm) {}

  [[nodiscard]] detail::host_engine& engine() const { return *comm_.engine; }
  [[nodiscard]] std::size_t ranks() const { return static_cast<std::size_t>(engine().size()); }
  [[nodiscard]] detail::call_site site() const { return {function_, 0}; }
  [[nodiscard]] detail::seconds timeout() const {
    return comm_.timeout.load(std::memory_order_relaxed);
  }

  /// Fails the communicator, since the other ranks would wait for this call.
  template <class... Pieces>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Pieces&... what) const {
    const detail::call_state& state = engine().state();
    state.report_own_fault(errc::invalid_argument,
                           detail::concat("passed ", function_, " ", what...));
    state.throw_failure();
  }

 private:
  const char* function_;
  coll_comm& comm_;
};

/// Calls `work(entry)`, and turns what it throws into a status.
template <class Work>
int enter(const char* function, coll_comm* comm, const Work& work) noexcept {
  return guarded([&] {
    require_given(function, comm, "communicator");
    try {
      work(entry(function, *comm));
    } catch (const std::bad_alloc&) {
      comm->engine->refuse(errc::resource, "ran out of memory", nullptr);
    }
  });
}

/// The same for a call that blocks unless `request` is given.
template <class Work>
int enter(const char* function, coll_comm* comm, coll_request** request,
          const Work& work) noexcept {
  if (request != nullptr) *request = nullptr;
  return enter(function, comm, [&](const entry& in) {
    // Made first, so that a call which has started always gets its handle.
    auto handle = request == nullptr ? nullptr : std::make_unique<coll_request>();
    work(in, handle.get());
    if (request != nullptr) *request = handle.release();
  });
}

}  // namespace coll::c_interface
