// NCCL's allocations and registered buffers.

#include <algorithm>

#include "group.cuh"

namespace coll::nccl {
namespace {

auto find_window(ncclComm& comm, ncclWindow_t given) {
  const auto found = std::ranges::find(comm.windows, given, [](ncclWindow& each) { return &each; });
  require(found != comm.windows.end(), "a window is not one of its communicator's");
  return found;
}

}  // namespace
}  // namespace coll::nccl

namespace nccl = coll::nccl;

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return nccl::guarded([&] {
    nccl::require(ptr != nullptr, "ncclMemAlloc was given NULL for its result");
    nccl::check_cuda(cudaMalloc(ptr, size), "cudaMalloc");
  });
}

ncclResult_t ncclMemFree(void* ptr) {
  return nccl::guarded([&] { nccl::check_cuda(cudaFree(ptr), "cudaFree"); });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int /*winFlags*/) {
  return nccl::group::own().add_blocking(comm, [=](const nccl::handle& own) {
    nccl::require(win != nullptr, "ncclCommWindowRegister was given NULL for its result");
    const std::span memory(static_cast<std::byte*>(buff), size);
    own->gpu.register_buffer(memory);
    *win = &own->windows.emplace_back(ncclWindow{memory});
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  if (win == nullptr) return ncclSuccess;
  return nccl::group::own().add_blocking(comm, [=](const nccl::handle& own) {
    const auto found = nccl::find_window(*own, win);
    coll::detail::device::registration(own->context(), std::source_location::current())
        .remove_alone(found->memory.data());
    own->windows.erase(found);
  });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr) {
  return nccl::with_handle(comm, [&](const nccl::handle& own) {
    nccl::require(outUserPtr != nullptr, "ncclWinGetUserPtr was given NULL for its answer");
    *outUserPtr = nccl::find_window(*own, win)->memory.data();
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t /*size*/, void** handle) {
  return nccl::with_handle(comm, [&](const nccl::handle&) {
    nccl::require(handle != nullptr, "ncclCommRegister was given NULL for its result");
    *handle = buff;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return nccl::with_handle(comm, [](const nccl::handle&) {});
}
