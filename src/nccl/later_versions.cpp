// Functions of NCCL 2.28 to 2.32 that nccl.h does not declare. Programs built with those versions,
// such as PyTorch, import them; and under LD_PRELOAD, NCCL's own must never be given coll's
// handles.

#include <cstddef>
#include <cstdint>

#include "errors.hpp"

namespace {

/// ncclCollConfig_t. Its numbers are hints.
struct call_config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  const void* extensions;
  int block_counts[4];
  const char* algorithm;
  int forces_algorithm;
  int block_policy;
  std::uint64_t profiler_tag;
  cudaEvent_t launch_event;
};

template <class... Parameters>
ncclResult_t with_config(const call_config* config, ncclResult_t (*call)(Parameters...),
                         auto... arguments) {
  if (config == nullptr) return call(arguments...);
  if (config->algorithm != nullptr && *config->algorithm != '\0' && config->forces_algorithm != 0)
    return coll::nccl::unsupported("algSelection of ncclCollConfig_t");
  if (config->size >= sizeof(call_config) && config->launch_event != nullptr)
    return coll::nccl::unsupported("launchCompletionEvent of ncclCollConfig_t");
  return call(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// These take no parameters here, which is safe in C's calling convention.
#define COLL_UNSUPPORTED(name) \
  ncclResult_t name() { return coll::nccl::unsupported(#name); }

COLL_UNSUPPORTED(ncclCommGetUniqueId)
COLL_UNSUPPORTED(ncclCommGrow)
COLL_UNSUPPORTED(ncclCommMemStats)
COLL_UNSUPPORTED(ncclCommQueryProperties)
COLL_UNSUPPORTED(ncclCommResume)
COLL_UNSUPPORTED(ncclCommSuspend)
COLL_UNSUPPORTED(ncclDevCommCreate)
COLL_UNSUPPORTED(ncclDevCommDestroy)
COLL_UNSUPPORTED(ncclGetLsaDevicePointer)
COLL_UNSUPPORTED(ncclGetLsaMultimemDevicePointer)
COLL_UNSUPPORTED(ncclGetMultimemDeviceLeInfo)
COLL_UNSUPPORTED(ncclGetMultimemDevicePointer)
COLL_UNSUPPORTED(ncclGetPeerDeviceLeInfo)
COLL_UNSUPPORTED(ncclGetPeerDevicePointer)
COLL_UNSUPPORTED(ncclPutSignal)
COLL_UNSUPPORTED(ncclSetEncryption)
COLL_UNSUPPORTED(ncclSignal)
COLL_UNSUPPORTED(ncclWaitSignal)

#define COLL_BUFFERS const void *in, void *out, std::size_t count, ncclDataType_t type
#define COLL_PLACE ncclComm_t comm, cudaStream_t stream, const void *config
#define COLL_CONFIGURED(name, ...)                                                              \
  with_config(static_cast<const call_config*>(config), name, in, out, count, __VA_ARGS__, comm, \
              stream)

ncclResult_t ncclAllReduceConfig(COLL_BUFFERS, ncclRedOp_t op, COLL_PLACE) {
  return COLL_CONFIGURED(ncclAllReduce, type, op);
}
ncclResult_t ncclReduceConfig(COLL_BUFFERS, ncclRedOp_t op, int root, COLL_PLACE) {
  return COLL_CONFIGURED(ncclReduce, type, op, root);
}
ncclResult_t ncclReduceScatterConfig(COLL_BUFFERS, ncclRedOp_t op, COLL_PLACE) {
  return COLL_CONFIGURED(ncclReduceScatter, type, op);
}
ncclResult_t ncclBroadcastConfig(COLL_BUFFERS, int root, COLL_PLACE) {
  return COLL_CONFIGURED(ncclBroadcast, type, root);
}
ncclResult_t ncclAllGatherConfig(COLL_BUFFERS, COLL_PLACE) {
  return COLL_CONFIGURED(ncclAllGather, type);
}
ncclResult_t ncclAlltoAllConfig(COLL_BUFFERS, COLL_PLACE) {
  return COLL_CONFIGURED(ncclAlltoAll, type);
}
ncclResult_t ncclGatherConfig(COLL_BUFFERS, int root, COLL_PLACE) {
  return COLL_CONFIGURED(ncclGather, type, root);
}
ncclResult_t ncclScatterConfig(COLL_BUFFERS, int root, COLL_PLACE) {
  return COLL_CONFIGURED(ncclScatter, type, root);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
