// Float sum all-reduce in device memory, with ranks as threads that take the GPUs in turn.
//
//   coll-gpu-bench [--nccl] RANKS [BYTES...]
//
// It times coll called directly and replayed from a graph, and a device-to-device copy as the
// ceiling. "of ceiling" is the rate at which the algorithm reads and writes one GPU's memory, over
// the rate at which the copy does. With --nccl it times NCCL instead, if that loads and takes these
// ranks. Every result is checked.

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <coll/coll.hpp>
#include <coll/cuda.cuh>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

namespace device = coll::detail::device;
using device::check;

/// NCCL, loaded at run time so that this program needs only the driver.
class nccl {
 public:
  explicit nccl(coll::communicator& comm) : library_(::dlopen("libnccl.so.2", RTLD_NOW)) {
    if (library_ == nullptr) throw std::runtime_error("libnccl.so.2 was not found");
    unique_id id{};
    if (comm.rank() == 0) call("ncclGetUniqueId", &id);
    coll::all_reduce(comm, id.bytes, coll::bit_or{});
    call("ncclCommInitRank", &handle_, comm.size(), id, comm.rank());
  }

  void sum(const float* in, float* out, std::size_t count, cudaStream_t on) const {
    constexpr int nccl_float32 = 7;
    constexpr int nccl_sum = 0;
    call("ncclAllReduce", in, out, count, nccl_float32, nccl_sum, handle_, on);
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

class rank_bench {
 public:
  rank_bench(coll::communicator& comm, std::size_t most_bytes)
      : comm_(comm), in_(device::allocate(most_bytes)), out_(device::allocate(most_bytes)) {}

  void time_coll(coll::device_communicator& gpu, std::size_t bytes, int sharers) {
    const auto call = [&] {
      coll::all_reduce(gpu.on(stream()), floats(in_, bytes), floats(out_, bytes));
    };
    const int calls = calls_for(bytes);
    const double called = time_checked(bytes, calls, call);
    gpu.check();

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal),
          "beginning a capture");
    for (int i = 0; i < calls; ++i) call();
    check(cudaStreamEndCapture(stream(), &graph), "ending a capture");
    check(cudaGraphInstantiate(&replay, graph, 0), "cudaGraphInstantiate");
    const double replayed =
        time_checked(bytes, 1,
                     [&] { check(cudaGraphLaunch(replay, stream()), "cudaGraphLaunch"); }) /
        calls;
    gpu.check();
    check(cudaGraphExecDestroy(replay), "cudaGraphExecDestroy");
    check(cudaGraphDestroy(graph), "cudaGraphDestroy");

    const double copied = time(calls, [&] {
      if (comm_.rank() == 0) copy(out_.get(), in_.get(), bytes);
    });
    if (comm_.rank() != 0) return;
    std::printf("%5d %11zu %10.2f %10.2f %10.2f %9.0f%%\n", comm_.size(), bytes, called, replayed,
                copied, 100 * (sharers * traffic(bytes) / called) / (2 / copied));
    std::fflush(stdout);
  }

  void time_nccl(const nccl& peer, std::size_t bytes) {
    const double called = time_checked(bytes, calls_for(bytes), [&] {
      peer.sum(floats(in_, bytes).data(), floats(out_, bytes).data(), bytes / sizeof(float),
               stream());
    });
    if (comm_.rank() == 0) std::printf("%5d %11zu %10.2f  (NCCL)\n", comm_.size(), bytes, called);
  }

 private:
  static int calls_for(std::size_t bytes) { return bytes <= 65536 ? 100 : 5; }

  static std::span<float> floats(const device::device_memory& memory, std::size_t bytes) {
    return {reinterpret_cast<float*>(memory.get()), bytes / sizeof(float)};
  }

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }

  /// Bytes read and written by one rank, for each byte of its buffer. The ring moves as many as the
  /// two-shot protocol.
  [[nodiscard]] double traffic(std::size_t bytes) const {
    const double others = comm_.size() - 1;
    const bool one_shot =
        coll::detail::prefers_one_shot({.ranks = comm_.size(), .bytes = bytes, .on_device = true});
    return one_shot ? 3 + 2 * others : 2 + 4 * others / comm_.size();
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
  }

  void wait() const { check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize"); }

  /// Microseconds for one call on the slowest rank: the median of five batches, after one more.
  double time(int calls, const std::function<void()>& call) {
    std::vector<double> batches;
    for (int batch = 0; batch < 6; ++batch) {
      static_cast<void>(coll::all_reduce(comm_, 0.0, coll::max{}));
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < calls; ++i) call();
      wait();
      const std::chrono::duration<double, std::micro> spent =
          std::chrono::steady_clock::now() - start;
      batches.push_back(coll::all_reduce(comm_, spent.count() / calls, coll::max{}));
    }
    std::sort(batches.begin() + 1, batches.end());
    return batches[3];
  }

  double time_checked(std::size_t bytes, int calls, const std::function<void()>& call) {
    const auto value = [](std::size_t i, int weight) {
      return static_cast<float>(i % 251) * static_cast<float>(weight);
    };
    std::vector<float> values(bytes / sizeof(float));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = value(i, comm_.rank() + 1);
    copy(in_.get(), values.data(), bytes);
    check(cudaMemsetAsync(out_.get(), 0xFF, bytes, stream()), "cudaMemsetAsync");
    wait();
    const double spent = time(calls, call);
    copy(values.data(), out_.get(), bytes);
    wait();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] == value(i, comm_.size() * (comm_.size() + 1) / 2)) continue;
      throw std::runtime_error(coll::detail::concat("a wrong sum at ", i, " of ", values.size()));
    }
    return spent;
  }

  coll::communicator& comm_;
  device::device_memory in_;
  device::device_memory out_;
  device::stream stream_ = device::make_stream();
};

void run(int ranks, bool with_nccl, const std::vector<std::size_t>& sizes) {
  cudaDeviceProp properties{};
  int devices = 0;
  check(cudaGetDeviceProperties(&properties, device::current_device()), "cudaGetDeviceProperties");
  check(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
  std::printf("# %d x %s\n#%4s %11s %10s %10s %10s %10s\n", std::min(devices, ranks),
              properties.name, "ranks", "bytes", "call (us)", "graph (us)", "copy (us)",
              "of ceiling");
  coll::run(ranks, [&](coll::communicator& comm) {
    check(cudaSetDevice(comm.rank() % devices), "cudaSetDevice");
    rank_bench bench(comm, std::ranges::max(sizes));
    if (with_nccl) {
      const nccl peer(comm);
      for (const std::size_t bytes : sizes) bench.time_nccl(peer, bytes);
    } else {
      coll::device_communicator gpu{comm};
      for (const std::size_t bytes : sizes)
        bench.time_coll(gpu, bytes, (ranks + devices - 1) / devices);
    }
  });
}

}  // namespace

int main(int argc, char** argv) try {
  // With the default of 8 queues, one rank's kernel can be queued behind one that waits for it.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  const bool with_nccl = argc > 1 && std::string_view(argv[1]) == "--nccl";
  std::vector<std::size_t> numbers;
  for (int i = with_nccl ? 2 : 1; i < argc; ++i) {
    numbers.push_back(coll::detail::parse_integer<std::size_t>(argv[i]).value_or(0));
  }
  if (numbers.size() == 1) numbers.insert(numbers.end(), {1 << 10, 1 << 20, 64 << 20, 256 << 20});
  if (numbers.empty() || numbers[0] < 2 || numbers[0] > 256 ||
      std::any_of(numbers.begin() + 1, numbers.end(),
                  [](auto n) { return n == 0 || n % 4 != 0; })) {
    std::fputs(
        "usage: coll-gpu-bench [--nccl] RANKS [BYTES...]\n"
        "RANKS is from 2 to 256, and BYTES a positive multiple of 4.\n",
        stderr);
    return 2;
  }
  run(static_cast<int>(numbers[0]), with_nccl, {numbers.begin() + 1, numbers.end()});
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "coll-gpu-bench: %s\n", failure.what());
  return 1;
}
