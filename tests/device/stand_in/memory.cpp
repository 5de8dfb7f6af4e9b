// Allocations, and IPC handles to them.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "internal.hpp"

namespace stand_in {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t most_bytes = std::size_t{1} << 30;

enum class origin { plain, pooled, managed, pinned, imported };

/// It ends within 256 bytes of a guard page.
struct allocation {
  char* mapping;
  std::size_t mapped;
  std::size_t bytes;
  int file;
  origin from;
  int device;

  [[nodiscard]] bool is_on_device() const {
    return from != origin::managed && from != origin::pinned;
  }
};

struct handle {
  pid_t process;
  int file;
  std::size_t bytes;
};

std::mutex mutex;
std::map<char*, allocation> allocations;
int working = 0;

/// Under ThreadSanitizer the lock that this needs would order the ranks, and hide their races.
constexpr bool protects = !under_tsan;

void protect(const allocation& memory) {
  if (!protects || !memory.is_on_device()) return;
  ::mprotect(memory.mapping, memory.mapped, working > 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
}

std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// With no `file`, the memory is new, and not zeroed.
cudaError_t map(void** out, std::size_t bytes, origin from, int file = -1) {
  if (bytes == 0) {
    *out = nullptr;
    return cudaSuccess;
  }
  if (bytes > most_bytes) return refuse(cudaErrorMemoryAllocation);
  const std::size_t mapped = rounded(bytes, page);
  const bool is_new = file < 0;
  if (is_new) file = ::memfd_create("device", MFD_CLOEXEC);
  if (file < 0 || ::ftruncate(file, static_cast<off_t>(mapped)) != 0) {
    return refuse(cudaErrorMemoryAllocation);
  }
  char* const mapping = static_cast<char*>(::mmap(nullptr, mapped + 2 * page, PROT_NONE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) +
                        page;
  if (::mmap(mapping, mapped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != mapping) {
    return refuse(cudaErrorMemoryAllocation);
  }
  if (is_new) std::memset(mapping, 0x5A, mapped);
  char* const start = mapping + mapped - rounded(bytes, 256);
  const std::lock_guard lock(mutex);
  protect(allocations[start] = {mapping, mapped, bytes, file, from, current_device()});
  *out = start;
  return cudaSuccess;
}

cudaError_t allocate(void** out, std::size_t bytes, origin from) {
  if (interrupts_capture()) return refuse(cudaErrorStreamCaptureUnsupported);
  return map(out, bytes, from);
}

cudaError_t unmap(void* start, std::initializer_list<origin> allowed) {
  if (start == nullptr) return cudaSuccess;
  if (interrupts_capture()) return refuse(cudaErrorStreamCaptureUnsupported);
  wait_for_streams();
  const std::lock_guard lock(mutex);
  const auto found = allocations.find(static_cast<char*>(start));
  for (const origin each : allowed) {
    if (found == allocations.end() || found->second.from != each) continue;
    ::munmap(found->second.mapping - page, found->second.mapped + 2 * page);
    ::close(found->second.file);
    allocations.erase(found);
    return cudaSuccess;
  }
  return refuse(cudaErrorInvalidValue);
}

/// The driver's cuMemGetAddressRange.
int find_range(char** start, std::size_t* bytes, char* inside) {
  const std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(inside);
  if (found == allocations.begin()) return 1;
  --found;
  if (inside >= found->first + found->second.bytes) return 1;
  *start = found->first;
  *bytes = found->second.bytes;
  return 0;
}

void count_work(int change) {
  if (!protects) return;
  const std::lock_guard lock(mutex);
  const bool was_idle = working == 0;
  working += change;
  if (was_idle == (working == 0)) return;
  for (const auto& [start, memory] : allocations) protect(memory);
}

}  // namespace

device_work::device_work() { count_work(1); }
device_work::~device_work() { count_work(-1); }

}  // namespace stand_in

using namespace stand_in;

cudaError_t cudaMalloc(void** out, size_t bytes) {
  if (const cudaError_t fault = enter()) return fault;
  return allocate(out, bytes, origin::plain);
}

cudaError_t cudaMallocManaged(void** out, size_t bytes, unsigned /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  return allocate(out, bytes, origin::managed);
}

cudaError_t cudaMallocAsync(void** out, size_t bytes, cudaStream_t /*stream*/) {
  if (const cudaError_t fault = enter()) return fault;
  return map(out, bytes, origin::pooled);
}

cudaError_t cudaHostAlloc(void** out, size_t bytes, unsigned /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  return allocate(out, bytes, origin::pinned);
}

cudaError_t cudaFree(void* start) {
  enter();
  return unmap(start, {origin::plain, origin::pooled, origin::managed});
}

cudaError_t cudaFreeHost(void* start) {
  enter();
  return unmap(start, {origin::pinned});
}

cudaError_t cudaIpcCloseMemHandle(void* start) {
  enter();
  return unmap(start, {origin::imported});
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  if (const cudaError_t fault = enter()) return fault;
  char* const byte = static_cast<char*>(const_cast<void*>(pointer));
  *attributes = {};
  attributes->type = cudaMemoryTypeUnregistered;
  if (pretended().reaches_pageable) {
    attributes->type = cudaMemoryTypeManaged;
    attributes->devicePointer = byte;
  }
  const std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(byte);
  if (found == allocations.begin()) return cudaSuccess;
  const auto& [start, memory] = *--found;
  if (byte >= start + memory.bytes) return cudaSuccess;
  attributes->type = memory.from == origin::pinned ? cudaMemoryTypeHost : cudaMemoryTypeManaged;
  if (memory.is_on_device()) attributes->type = cudaMemoryTypeDevice;
  attributes->device = memory.device;
  attributes->devicePointer = has_context ? byte : nullptr;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/,
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function,
#endif
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  if (const cudaError_t fault = enter()) return fault;
  *function = nullptr;
  if (std::string(name) == "cuMemGetAddressRange") *function = reinterpret_cast<void*>(find_range);
  if (std::string(name) == "cuStreamWaitValue32")
    *function = reinterpret_cast<void*>(wait_for_value);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* out, void* start) {
  if (const cudaError_t fault = enter()) return fault;
  if (!pretended().allows_ipc) return refuse(cudaErrorNotSupported);
  const std::lock_guard lock(mutex);
  const auto found = allocations.find(static_cast<char*>(start));
  if (found == allocations.end() || found->second.from != origin::plain) {
    return refuse(cudaErrorInvalidValue);
  }
  const handle made{::getpid(), found->second.file, found->second.bytes};
  std::memcpy(out, &made, sizeof made);
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** out, cudaIpcMemHandle_t given, unsigned flags) {
  if (const cudaError_t fault = enter()) return fault;
  handle wanted{};
  std::memcpy(&wanted, &given, sizeof wanted);
  if (flags != cudaIpcMemLazyEnablePeerAccess) return refuse(cudaErrorInvalidValue);
  if (!pretended().allows_ipc) return refuse(cudaErrorNotSupported);
  if (wanted.process == ::getpid()) return refuse(cudaErrorDeviceUninitialized);
  if (pretended().ipc_loses_writes) return map(out, wanted.bytes, origin::imported);
  const std::string path =
      "/proc/" + std::to_string(wanted.process) + "/fd/" + std::to_string(wanted.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return refuse(cudaErrorInvalidResourceHandle);
  return map(out, wanted.bytes, origin::imported, file);
}
