#pragma once

#include <cuda_runtime.h>

#include <coll/cuda.cuh>
#include <cstddef>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <vector>

#include "cuda_support.cuh"

namespace test {

/// One rank's GPU, stream and memory.
class device_rank {
 public:
  using pairs = std::function<bool(int, int)>;

  /// The ranks take the GPUs in turn. Exactly the pairs that are `proxied` must use the proxy, so
  /// that no test passes by falling back to it. By default those are the pairs on different hosts.
  explicit device_rank(coll::communicator& host, const coll::device_options& given = {},
                       const pairs& proxied = {})
      : comm(host), gpu(choose_device(host), given) {
    const std::vector<int>& host_of = coll::detail::access::context(gpu).state.facts().host_of;
    for (std::size_t peer = 0; peer < host_of.size(); ++peer) {
      const auto other = static_cast<int>(peer);
      const bool is_far = host_of[peer] != host_of[static_cast<std::size_t>(rank())];
      const bool relays = links().routes()[peer].relay.has_value();
      expect(relays == (other != rank() && (proxied ? proxied(rank(), other) : is_far)),
             coll::detail::concat("wrong route: rank ", rank(), " reaches rank ", other,
                                  relays ? " through the proxy" : " directly"));
    }
    meet();
  }
  device_rank(const device_rank&) = delete;
  device_rank& operator=(const device_rank&) = delete;
  ~device_rank() = default;

  [[nodiscard]] int rank() const { return comm.rank(); }
  [[nodiscard]] int size() const { return comm.size(); }
  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }
  [[nodiscard]] auto on() { return gpu.on(stream()); }
  [[nodiscard]] coll::detail::device::fabric& links() const {
    return coll::detail::access::context(gpu).links;
  }

  /// Allocating and freeing can wait for another rank's kernel: do it between two of these.
  void meet() { static_cast<void>(coll::all_reduce(comm, 0)); }

  /// A stretch of this rank's pool, which starts `skew` elements past a 256-byte boundary.
  template <class T>
  std::span<T> take(std::size_t count, std::size_t skew = 0) {
    T* const start = reinterpret_cast<T*>(pool_.get() + used_) + skew;
    used_ += coll::detail::round_up((count + skew) * sizeof(T), 256);
    expect(used_ <= pool_bytes, "the test's pool is too small");
    return {start, count};
  }

  void release_all() { used_ = 0; }

  /// Lets the peers read the pool in place.
  void register_pool() {
    expect(gpu.register_buffer(std::span(pool_.get(), pool_bytes)),
           "the peers cannot read the pool");
  }

  template <class T>
  void write(std::span<T> target, const std::vector<T>& values) {
    expect_cuda(cudaMemcpyAsync(target.data(), values.data(), target.size_bytes(),
                                cudaMemcpyDefault, stream()));
    expect_cuda(cudaStreamSynchronize(stream()));
  }

  template <class T>
  std::span<T> upload(const std::vector<T>& values) {
    const std::span<T> target = take<T>(values.size());
    write(target, values);
    return target;
  }

  /// Throws if a call has failed.
  template <class T>
  std::vector<T> download(std::span<T> source) {
    gpu.synchronize(stream());  // A copy to pageable memory must not sit behind a waiting kernel.
    std::vector<T> values(source.size());
    expect_cuda(cudaMemcpyAsync(values.data(), source.data(), source.size_bytes(),
                                cudaMemcpyDefault, stream()));
    expect_cuda(cudaStreamSynchronize(stream()));
    return values;
  }

  coll::communicator& comm;

 private:
#ifdef COLL_STAND_IN
  static constexpr std::size_t pool_bytes = std::size_t{8} << 20;
#else
  static constexpr std::size_t pool_bytes = std::size_t{256} << 20;
#endif

  coll::communicator& choose_device(coll::communicator& host) {
    int devices = 0;
    expect_cuda(cudaGetDeviceCount(&devices));
    expect_cuda(cudaSetDevice(host.rank() % devices));
    pool_ = coll::detail::device::allocate(pool_bytes);
    stream_ = coll::detail::device::make_stream();
    return host;
  }

  coll::detail::device::device_memory pool_;
  coll::detail::device::stream stream_;
  std::size_t used_ = 0;

 public:
  coll::device_communicator gpu;  // Last, so that peers hear of its end before anything is freed.
};

/// "shm" lets pairs go direct; "tcp" sends everything through the proxy.
inline outcomes run_on_device(setting how, int ranks, const std::function<void(device_rank&)>& body,
                              const coll::device_options& given = {}) {
  // The driver needs a local socket to start.
  how.prepare = [] { expect_cuda(cudaFree(nullptr)); };
  return run_job(how, ranks, [&](coll::communicator& comm) {
    device_rank own(comm, given);
    expect(how.transport != "shm" || own.links().sizes().all_direct,
           "wrong route: a pair is not direct");
    body(own);
  });
}

/// Sums `count` numbers that differ by rank, index and `salt`, and checks them.
inline void check_sum(device_rank& own, std::size_t count, int salt = 0) {
  const auto value = [salt](std::size_t i) {
    return static_cast<float>(i % 251) + static_cast<float>(salt);
  };
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = value(i) * static_cast<float>(own.rank() + 1);
  own.release_all();
  const std::span<float> data = own.upload(values);
  coll::all_reduce(own.on(), data);
  values = own.download(data);
  const int weight = own.size() * (own.size() + 1) / 2;
  for (std::size_t i = 0; i < count; ++i) {
    expect(values[i] == value(i) * static_cast<float>(weight), "a wrong sum");
  }
}

}  // namespace test
