// Each thread's latest failure, and the functions that read it.

#include "errors.hpp"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <new>
#include <utility>
#include <vector>

#include <coll/error.hpp>
#include <detail/base/immovable.hpp>
#include <detail/base/text.hpp>

namespace coll::c_interface {
namespace {

static_assert(COLL_ERROR_MISMATCH == static_cast<int>(errc::mismatch) &&
              COLL_ERROR_PEER_LOST == static_cast<int>(errc::peer_lost) &&
              COLL_ERROR_TIMEOUT == static_cast<int>(errc::timeout) &&
              COLL_ERROR_ABORTED == static_cast<int>(errc::aborted) &&
              COLL_ERROR_BOOTSTRAP == static_cast<int>(errc::bootstrap) &&
              COLL_ERROR_INVALID_ARGUMENT == static_cast<int>(errc::invalid_argument) &&
              COLL_ERROR_RESOURCE == static_cast<int>(errc::resource) &&
              COLL_ERROR_CUDA == static_cast<int>(errc::cuda));

// These have no destructors, because a program may call coll from an atexit handler, which runs
// after those of the thread.
thread_local const error* latest = nullptr;
thread_local bool has_failed = false;  ///< With no `latest`, there was no memory to keep it.

struct latest_owner : detail::immovable {
  ~latest_owner() { delete std::exchange(latest, nullptr); }
};

int keep(const error& failure) {
  thread_local const latest_owner owner;
  delete std::exchange(latest, new (std::nothrow) error(failure));
  return static_cast<int>(failure.code());
}

error as_error() {
  try {
    throw;
  } catch (const error& known) {
    return known;
  } catch (const std::bad_alloc&) {
    return {errc::resource, {}, "coll: out of memory"};
  } catch (const std::exception& other) {
    return {
        errc::aborted, {}, detail::concat("coll: a call ended by an exception: ", other.what())};
  } catch (...) {
    return {errc::aborted, {}, "coll: a call ended by an exception"};
  }
}

}  // namespace

int record_failure() noexcept {
  has_failed = true;
  try {
    return keep(as_error());
  } catch (const std::bad_alloc&) {
    delete std::exchange(latest, nullptr);
    return COLL_ERROR_RESOURCE;
  }
}

void reject(const char* function, std::string_view what) {
  throw error(errc::invalid_argument, {}, detail::concat("coll: ", function, " was given ", what));
}

void reject_null(const char* function, const char* role) {
  reject(function, detail::concat("NULL for its ", role));
}

// A function with C linkage is the same one in any namespace.
extern "C" {

const char* coll_status_name(int status) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each is a whole literal.
  return status == COLL_SUCCESS ? "success" : to_string(static_cast<errc>(status)).data();
}

const char* coll_error_message() {
  if (latest != nullptr) return latest->what();
  return has_failed ? "coll: out of memory" : "";
}

int coll_error_ranks(int* ranks, int capacity) {
  if (latest == nullptr) return 0;
  const auto count = static_cast<int>(latest->ranks().size());
  if (ranks != nullptr) std::copy_n(latest->ranks().begin(), std::clamp(capacity, 0, count), ranks);
  return count;
}

const char* coll_error_history() { return latest == nullptr ? "[]" : latest->history().c_str(); }

}  // extern "C"
}  // namespace coll::c_interface
