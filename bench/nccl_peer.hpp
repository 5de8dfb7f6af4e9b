#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <coll/collectives.hpp>
#include <span>
#include <stdexcept>

/// NCCL, loaded at run time so that this program needs only the driver.
class nccl_peer {
 public:
  explicit nccl_peer(coll::communicator& comm) : library_(::dlopen("libnccl.so.2", RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error("libnccl.so.2 was not found");
    unique_id id{};
    if (comm.rank() == 0) call("ncclGetUniqueId", &id);
    coll::broadcast(comm, id, 0);
    call("ncclCommInitRank", &handle_, comm.size(), id, comm.rank());
  }

  void sum(std::span<const float> in, std::span<float> out, cudaStream_t on) const {
    constexpr int nccl_float32 = 7;
    constexpr int nccl_sum = 0;
    call("ncclAllReduce", in.data(), out.data(), in.size(), nccl_float32, nccl_sum, handle_, on);
  }

 private:
  struct unique_id {
    char bytes[128];
  };

  /// Each function has a signature of its own, so each instantiation looks up one name.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    static const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, name));
    const int result = function == nullptr ? -1 : function(arguments...);
    if (result != 0) throw std::runtime_error(coll::detail::concat(name, " returned ", result));
  }

  void* library_;
  void* handle_ = nullptr;
};
