// Devices and errors.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "internal.hpp"

namespace stand_in {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int chosen_device = 0;
thread_local long calls_made = 0;
std::atomic<unsigned> faulted_devices;

bool exists(int device) { return device >= 0 && device < pretended().devices; }

std::string_view read_variable(const char* name) {
  const char* const given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return given == nullptr ? "" : given;
}

}  // namespace

machine& pretended() {
  static machine only = [] {
    const std::string_view fault = read_variable("STAND_IN_FAULT");
    return machine{.has_driver = fault != "no_driver",
                   .reaches_pageable = !read_variable("STAND_IN_PAGEABLE").empty(),
                   .ipc_loses_writes = fault == "ipc_loses_writes",
                   .forgets_faults = fault == "forgets_faults",
                   .corrupts_copies = fault == "corrupts_copies",
                   .hangs = fault == "hangs"};
  }();
  return only;
}

cudaError_t refuse(cudaError_t reason) { return last_error = reason; }

int current_device() { return chosen_device; }

long runtime_calls() { return calls_made; }

cudaError_t enter() {
  ++calls_made;
  if (!pretended().has_driver) return refuse(cudaErrorInsufficientDriver);
  const bool fails = has_faulted(chosen_device) && !pretended().forgets_faults;
  return fails ? refuse(cudaErrorLaunchFailure) : cudaSuccess;
}

bool has_faulted(int device) {
  return (faulted_devices.load(std::memory_order_relaxed) >> device & 1U) != 0;
}

void set_faulted(int device) { faulted_devices.fetch_or(1U << device, std::memory_order_relaxed); }

}  // namespace stand_in

using stand_in::enter;
using stand_in::pretended;
using stand_in::refuse;

cudaError_t cudaGetLastError() { return std::exchange(stand_in::last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  static thread_local char text[48];
  std::snprintf(text, sizeof text, "stand-in error %d", error);
  return text;
}

cudaError_t cudaGetDeviceCount(int* count) {
  enter();
  if (!pretended().has_driver) return refuse(cudaErrorInsufficientDriver);  // `count` is unwritten.
  *count = pretended().devices;
  return *count == 0 ? refuse(cudaErrorNoDevice) : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  enter();
  *device = stand_in::chosen_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  enter();
  if (!stand_in::exists(device)) return refuse(cudaErrorInvalidDevice);
  stand_in::chosen_device = device;
  stand_in::has_context = true;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  enter();
  if (!stand_in::exists(device)) return refuse(cudaErrorInvalidDevice);
  *prop = {};
  std::snprintf(prop->name, sizeof prop->name, "CPU stand-in, not a GPU");
  prop->uuid.bytes[0] = static_cast<char>(device);
  prop->multiProcessorCount = pretended().processors;
  prop->maxThreadsPerMultiProcessor = pretended().threads_per_processor;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*threads*/, size_t /*shared*/) {
  if (const cudaError_t fault = enter()) return fault;
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* able, int device, int peer) {
  if (const cudaError_t fault = enter()) return fault;
  if (!stand_in::exists(device) || !stand_in::exists(peer)) return refuse(cudaErrorInvalidDevice);
  *able = device != peer && pretended().allows_peer_access ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  static thread_local unsigned enabled = 0;
  int able = 0;
  cudaDeviceCanAccessPeer(&able, stand_in::chosen_device, peer);
  if (able == 0) return refuse(cudaErrorInvalidDevice);
  const bool again = (std::exchange(enabled, enabled | 1U << peer) & 1U << peer) != 0;
  return again ? refuse(cudaErrorPeerAccessAlreadyEnabled) : cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  if (const cudaError_t fault = enter()) return fault;
  *value = 1024;
  return limit == cudaLimitStackSize ? cudaSuccess : refuse(cudaErrorUnsupportedLimit);
}

cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  if (const cudaError_t fault = enter()) return fault;
  return refuse(cudaErrorUnsupportedLimit);
}
