// Devices and errors.

#include <cstdio>
#include <utility>

#include "internal.hpp"

namespace stand_in {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int chosen_device = 0;

bool exists(int device) { return device >= 0 && device < pretended().devices; }

}  // namespace

machine& pretended() {
  static machine only;
  return only;
}

cudaError_t refuse(cudaError_t reason) { return last_error = reason; }

int current_device() { return chosen_device; }

}  // namespace stand_in

using stand_in::pretended;
using stand_in::refuse;

cudaError_t cudaGetLastError() { return std::exchange(stand_in::last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  static thread_local char text[48];
  std::snprintf(text, sizeof text, "stand-in error %d", error);
  return text;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (!pretended().has_driver) return refuse(cudaErrorInsufficientDriver);  // `count` is unwritten.
  *count = pretended().devices;
  return *count == 0 ? refuse(cudaErrorNoDevice) : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = stand_in::chosen_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!stand_in::exists(device)) return refuse(cudaErrorInvalidDevice);
  stand_in::chosen_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (!stand_in::exists(device)) return refuse(cudaErrorInvalidDevice);
  *prop = {};
  std::snprintf(prop->name, sizeof prop->name, "CPU stand-in, not a GPU");
  prop->uuid.bytes[0] = static_cast<char>(device);
  prop->multiProcessorCount = pretended().processors;
  prop->maxThreadsPerMultiProcessor = pretended().threads_per_processor;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* able, int device, int peer) {
  if (!stand_in::exists(device) || !stand_in::exists(peer)) return refuse(cudaErrorInvalidDevice);
  *able = device != peer && pretended().allows_peer_access ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  static thread_local unsigned enabled = 0;
  int able = 0;
  cudaDeviceCanAccessPeer(&able, stand_in::chosen_device, peer);
  if (able == 0) return refuse(cudaErrorInvalidDevice);
  const bool again = (std::exchange(enabled, enabled | 1U << peer) & 1U << peer) != 0;
  return again ? refuse(cudaErrorPeerAccessAlreadyEnabled) : cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  *value = 1024;
  return limit == cudaLimitStackSize ? cudaSuccess : refuse(cudaErrorUnsupportedLimit);
}

cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  return refuse(cudaErrorUnsupportedLimit);
}
