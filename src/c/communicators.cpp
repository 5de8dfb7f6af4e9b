// What can be done with a communicator, apart from collectives and messages.

#include <atomic>
#include <cmath>
#include <memory>

#include "handles.hpp"

namespace coll::c_interface {
namespace {

/// `make(entry)` gives the new communicator.
template <class Make>
int derive(const char* function, coll_comm* comm, coll_comm** result, const Make& make) noexcept {
  if (result != nullptr) *result = nullptr;
  return enter(function, comm, [&](const entry& in) {
    if (result == nullptr) in.refuse("NULL for its result");
    *result = std::make_unique<coll_comm>(make(in)).release();
  });
}

bool is_given(const char* function, const coll_comm* comm) noexcept {
  return guarded([&] { require_given(function, comm, "communicator"); }) == COLL_SUCCESS;
}

}  // namespace

extern "C" {

int coll_rank(const coll_comm* comm) {
  return is_given(__func__, comm) ? comm->engine->rank() : -1;
}

int coll_size(const coll_comm* comm) {
  return is_given(__func__, comm) ? comm->engine->size() : -1;
}

int coll_set_timeout(coll_comm* comm, double seconds) {
  return enter(__func__, comm, [&](const entry& in) {
    const detail::seconds given(seconds);
    if (std::isnan(seconds) || seconds < 0) in.refuse(given, "; a deadline must be positive, or 0");
    comm->timeout.store(seconds == 0 ? in.engine().timeout() : given, std::memory_order_relaxed);
  });
}

int coll_split(coll_comm* comm, int color, int key, coll_comm** part) {
  return derive(__func__, comm, part,
                [&](const entry& in) { return in.engine().split(color, key, in.site()); });
}

int coll_split_by_host(coll_comm* comm, coll_comm** part) {
  return derive(__func__, comm, part,
                [](const entry& in) { return in.engine().split_by_host(in.site()); });
}

int coll_shrink(coll_comm* comm, coll_comm** rest) {
  return derive(__func__, comm, rest, [](const entry& in) { return in.engine().shrink(); });
}

int coll_abort(coll_comm* comm, const char* why) {
  return enter(__func__, comm,
               [&](const entry& in) { in.engine().abort(why ? why : "no reason was given"); });
}

int coll_close(coll_comm* comm) {
  return enter(__func__, comm, [](const entry& in) { in.engine().close(in.site()); });
}

void coll_destroy(coll_comm* comm) { delete comm; }

}  // extern "C"
}  // namespace coll::c_interface
