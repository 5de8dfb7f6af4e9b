#include "errors.hpp"

#include <mutex>
#include <new>

#include <coll/error.hpp>
#include <detail/base/rank_groups.hpp>
#include <detail/config/setting.hpp>
#include <detail/os/standard_streams.hpp>

namespace coll::nccl {
namespace {

struct latest_error {
  std::mutex mutex;
  std::string text;
};

/// It is never destroyed, since a program may call NCCL from its own static destructors.
latest_error& latest() {
  static auto* const only = new latest_error;
  return *only;
}

/// Most programs print only ncclGetErrorString, which cannot say who did what.
ncclResult_t keep(ncclResult_t result, const char* text) noexcept try {
  const std::lock_guard lock(latest().mutex);
  if (latest().text == text) return result;
  latest().text = text;
  if (detail::lower_case(detail::variable("COLL_LOG").text()) != "error")
    detail::print_without_waiting(text);
  return result;
} catch (const std::exception&) {
  return result;
}

ncclResult_t result_of(const error& failure, int rank) {
  const bool is_own =
      rank < 0 || failure.ranks().empty() || detail::contains(failure.ranks(), rank);
  switch (failure.code()) {
    case errc::mismatch: return ncclInvalidUsage;
    case errc::invalid_argument: return is_own ? ncclInvalidArgument : ncclRemoteError;
    case errc::aborted: return is_own ? ncclInvalidUsage : ncclRemoteError;
    case errc::cuda: return ncclUnhandledCudaError;
    case errc::bootstrap:
    case errc::resource: return ncclSystemError;
    default: return ncclRemoteError;
  }
}

}  // namespace

ncclResult_t result_of_exception(int rank) noexcept {
  try {
    throw;
  } catch (const refusal& own) {
    return keep(own.result, own.what());
  } catch (const error& failure) {
    return keep(result_of(failure, rank), failure.what());
  } catch (const std::bad_alloc&) {
    return keep(ncclSystemError, "coll: out of memory");
  } catch (const std::exception& failure) {
    return keep(ncclInternalError, failure.what());
  } catch (...) {
    return keep(ncclInternalError, "coll: an unknown exception");
  }
}

std::string last_error() {
  const std::lock_guard lock(latest().mutex);
  return latest().text;
}

ncclResult_t unsupported(const char* what) noexcept {
  return guarded([what] {
    throw refusal(ncclInvalidUsage, detail::concat(what, " is not implemented in libcoll-nccl.so"));
  });
}

}  // namespace coll::nccl

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "CUDA failed (ncclGetLastError has the cause)";
    case ncclSystemError: return "the system refused something (ncclGetLastError has the cause)";
    case ncclInternalError: return "internal error (ncclGetLastError has the cause)";
    case ncclInvalidArgument: return "invalid argument (ncclGetLastError has the cause)";
    case ncclInvalidUsage: return "invalid usage (ncclGetLastError has the cause)";
    case ncclRemoteError: return "another rank failed or is late (ncclGetLastError has the cause)";
    case ncclInProgress: return "in progress";
    default: return "unknown result";
  }
}

ncclResult_t ncclGetVersion(int* version) {
  return coll::nccl::guarded([&] {
    coll::nccl::require(version != nullptr, "ncclGetVersion was given NULL");
    *version = NCCL_VERSION_CODE;
  });
}
