// Float sum all-reduce in device memory, with ranks as threads that take the GPUs in turn.
//
// It times plain buffers, registered ones, and those replayed from a graph. The ceiling is the time
// in which a GPU copies each of its ranks' inputs to their outputs: the least traffic that any
// all-reduce needs. With --nccl it takes turns with NCCL, on the plain buffers. Every result is
// checked.

#include <cuda_runtime.h>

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
#include <string_view>
#include <vector>

#include "nccl_peer.hpp"
#include "shots.hpp"

namespace {

namespace device = coll::detail::device;
using device::check;

constexpr const char* usage = R"(usage: coll-gpu-bench [OPTION...] RANKS [BYTES...]
RANKS is from 2 to 256, and BYTES a positive multiple of 4.
  --nccl         compare with libnccl.so.2
  --blocks N     use at most N thread blocks
  --shots 1|2    use one-shot or two-shot at every size
  --lines BYTES  send messages up to this length as flagged lines
  --describe     only name the GPUs
)";

struct request {
  int ranks = 0;
  std::vector<std::size_t> sizes;
  bool with_nccl = false;
  std::size_t shots = 0;
  device::device_settings settings = device::read_device_settings({});
};

/// Element i of rank r is (r + 1) * (i % period).
constexpr std::size_t period = 1021;

template <class = void>
__global__ void find_wrong(const float* sums, std::size_t count, float weight,
                           std::uint32_t* found) {
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
    if (sums[i] != static_cast<float>(i % period) * weight) device::store_relaxed(*found, 1U);
  }
}

struct checking_kernel {
  static auto function() { return &find_wrong<>; }
};

class rank_bench {
 public:
  using work = std::function<void()>;

  rank_bench(coll::communicator& comm, const request& asked, int sharers)
      : comm_(comm),
        asked_(asked),
        sharers_(sharers),
        most_(std::max(std::ranges::max(asked.sizes), period * sizeof(float))),
        in_(device::allocate(most_)),
        out_(device::allocate(most_)),
        gpu_(device::context::make(
            comm, [&] { return asked.settings; }, std::source_location::current())) {
    if (!gpu_->links.sizes().all_direct)
      throw std::runtime_error("wrong route: a pair uses the proxy");
    fill_input();
    if (asked.with_nccl) peer_.emplace(comm);
  }

  void measure(std::size_t bytes) {
    const work call = [&] { all_reduce(bytes); };
    const work peers_call = [&] { peer_->sum(floats(in_, bytes), floats(out_, bytes), stream()); };
    const int calls = checked_calls(bytes, call);
    if (peer_) checked_calls(bytes, peers_call, "NCCL");
    std::vector<double> plain;
    std::vector<double> leads;
    for (int batch = 0; batch < batches; ++batch) {
      plain.push_back(time(calls, call));
      if (peer_) leads.push_back(time(calls, peers_call) / plain.back());
    }

    for (const device::device_memory* each : {&in_, &out_}) {
      if (!registration().add(each->get(), most_))
        throw std::runtime_error("a buffer could not be registered");
    }
    const double registered = median_time(checked_calls(bytes, call), call);
    const double replayed = time_graph(bytes, calls, call);
    for (const device::device_memory* each : {&in_, &out_})
      registration().remove(each->get(), false);

    const double copied = median_time(calls, [&] {
      if (comm_.rank() == 0) copy(out_.get(), in_.get(), bytes);
    });
    if (comm_.rank() != 0) return;
    std::printf("%6d %6d %11zu %10.2f %10.2f %10.2f %10.2f", comm_.size(),
                gpu_->links.sizes().blocks, bytes, median(plain), registered, replayed,
                copied * sharers_);
    std::printf(peer_ ? " %8.3f\n" : "\n", peer_ ? median(leads) : 0);
    std::fflush(stdout);
  }

 private:
  static constexpr int batches = 5;

  static std::span<float> floats(const device::device_memory& memory, std::size_t bytes) {
    return {reinterpret_cast<float*>(memory.get()), bytes / sizeof(float)};
  }

  static double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  }

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }
  device::registration registration() { return {*gpu_, std::source_location::current()}; }

  void all_reduce(std::size_t bytes) {
    const device::executor_on_stream<> on(*gpu_, stream(), gpu_->state.facts().timeout);
    const std::span in = floats(in_, bytes);
    const std::span out = floats(out_, bytes);
    if (asked_.shots == 1) return coll::all_reduce(on.with(shots<1>{}), in, out);
    if (asked_.shots == 2) return coll::all_reduce(on.with(shots<2>{}), in, out);
    coll::all_reduce(on, in, out);
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
  }

  void wait() const {
    check(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
    gpu_->check();
  }

  void fill_input() {
    std::vector<float> values(period);
    for (std::size_t i = 0; i < period; ++i)
      values[i] = static_cast<float>(i) * static_cast<float>(comm_.rank() + 1);
    copy(in_.get(), values.data(), period * sizeof(float));
    for (std::size_t done = period * sizeof(float); done < most_; done *= 2)
      copy(in_.get() + done, in_.get(), std::min(done, most_ - done));
    wait();
  }

  /// Microseconds for one call on the slowest rank.
  double time(int calls, const work& call) {
    coll::barrier(comm_);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    wait();
    const std::chrono::duration<double, std::micro> spent =
        std::chrono::steady_clock::now() - start;
    return coll::all_reduce(comm_, spent.count() / calls, coll::max{});
  }

  double median_time(int calls, const work& call) {
    std::vector<double> times(batches);
    for (double& each : times) each = time(calls, call);
    return median(times);
  }

  /// Checks a call's result, and returns how many calls make a batch of about 10 ms.
  int checked_calls(std::size_t bytes, const work& call, const char* whose = "coll") {
    call();  // The first may set something up.
    check(cudaMemsetAsync(out_.get(), 0xFF, bytes, stream()), "cudaMemsetAsync");
    wait();
    const double once = time(1, call);
    auto* const found = reinterpret_cast<std::uint32_t*>(found_.get());
    *found = 0;
    const int weight = comm_.size() * (comm_.size() + 1) / 2;
    device::launch<checking_kernel>({gpu_->links.sizes().blocks, gpu_->links.threads(), stream()},
                                    floats(out_, bytes).data(), bytes / sizeof(float),
                                    static_cast<float>(weight), found);
    wait();
    if (*found != 0)
      throw std::runtime_error(
          coll::detail::concat(whose, " gave wrong sums in ", bytes, " bytes"));
    return static_cast<int>(std::clamp(10'000 / once, 1.0, 500.0));
  }

  double time_graph(std::size_t bytes, int calls, const work& call) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal),
          "beginning a capture");
    for (int i = 0; i < calls; ++i) call();
    check(cudaStreamEndCapture(stream(), &graph), "ending a capture");
    check(cudaGraphInstantiate(&replay, graph, 0), "cudaGraphInstantiate");
    coll::barrier(comm_);
    const work launch = [&] { check(cudaGraphLaunch(replay, stream()), "cudaGraphLaunch"); };
    checked_calls(bytes, launch);
    const double spent = median_time(1, launch) / calls;
    check(cudaGraphExecDestroy(replay), "cudaGraphExecDestroy");
    check(cudaGraphDestroy(graph), "cudaGraphDestroy");
    return spent;
  }

  coll::communicator& comm_;
  const request& asked_;
  int sharers_;
  std::size_t most_;
  device::device_memory in_;
  device::device_memory out_;
  device::pinned_memory found_ = device::allocate_pinned(4);
  device::stream stream_ = device::make_stream();
  std::unique_ptr<device::context> gpu_;
  std::optional<nccl_peer> peer_;
};

/// Returns how many there are.
int describe_gpus() {
  cudaDeviceProp properties{};
  int devices = 0;
  check(cudaGetDeviceProperties(&properties, device::current_device()), "cudaGetDeviceProperties");
  check(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
  std::printf("# %d x %s, %d multiprocessors\n", devices, properties.name,
              properties.multiProcessorCount);
  return devices;
}

std::optional<request> parse(std::span<char*> words) {
  request asked;
  asked.settings.order_graphs = false;  // All is on one stream.
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    if (word == "--nccl") {
      asked.with_nccl = true;
      continue;
    }
    const bool is_option = word.starts_with("--") && at + 1 < words.size();
    const auto number = coll::detail::parse_integer<std::size_t>(is_option ? words[++at] : word);
    if (!number) return std::nullopt;
    if (word == "--blocks" && *number >= 1 && *number <= 256) {
      asked.settings.max_blocks = static_cast<int>(*number);
    } else if (word == "--shots" && (*number == 1 || *number == 2)) {
      asked.shots = *number;
    } else if (word == "--lines" && *number <= 256 << 10) {
      asked.settings.line_bytes = *number;
    } else if (!is_option && asked.ranks == 0 && *number >= 2 && *number <= 256) {
      asked.ranks = static_cast<int>(*number);
    } else if (!is_option && asked.ranks != 0 && *number != 0 && *number % 4 == 0) {
      asked.sizes.push_back(*number);
    } else {
      return std::nullopt;
    }
  }
  if (asked.sizes.empty()) asked.sizes = {1 << 10, 1 << 20, 64 << 20, 256 << 20};
  return asked.ranks == 0 ? std::nullopt : std::optional(asked);
}

}  // namespace

int main(int argc, char** argv) try {
  // With the default of 8 queues, one rank's kernel can be queued behind one that waits for it.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  if (argc == 2 && std::string_view(argv[1]) == "--describe") return describe_gpus() == 0;
  const std::optional<request> asked = parse({argv + 1, argv + argc});
  if (!asked) {
    std::fputs(usage, stderr);
    return 2;
  }
  const int devices = describe_gpus();
  std::printf("#%5s %6s %11s %10s %10s %10s %10s%s\n", "ranks", "blocks", "bytes", "plain (us)",
              "registered", "in a graph", "ceiling", asked->with_nccl ? "   x NCCL" : "");
  coll::run(asked->ranks, [&](coll::communicator& comm) {
    check(cudaSetDevice(comm.rank() % devices), "cudaSetDevice");
    rank_bench bench(comm, *asked, (asked->ranks + devices - 1) / devices);
    for (const std::size_t bytes : asked->sizes) bench.measure(bytes);
  });
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "coll-gpu-bench: %s\n", failure.what());
  return 1;
}
