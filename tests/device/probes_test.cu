// Each thing that coll assumes of the driver and the hardware, apart from coll's own kernels. If
// one of these fails on a GPU, it explains the tests that fail after it.

#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "support.cuh"

using namespace std::chrono_literals;
using test::expect;
using test::expect_cuda;
namespace device = coll::detail::device;

namespace {

struct signals {
  std::uint32_t release;
  std::uint32_t arrived[1024];
};

/// Each block says that it runs, and then waits to be released.
template <int Tag>
__global__ void __launch_bounds__(device::most_threads, device::blocks_per_processor)
    hold(signals* shared, unsigned first) {
  if (threadIdx.x == 0) {
    device::store_relaxed(shared->arrived[first + blockIdx.x], 1U);
    while (device::load_relaxed(shared->release) == 0) __nanosleep(1000);
  }
  __syncthreads();
}

/// Kernels that run until this is destroyed.
class held_kernels {
 public:
  held_kernels() {
    std::memset(memory_.get(), 0, sizeof(signals));
    cudaFuncAttributes attributes{};
    expect_cuda(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(hold<0>)));
    for (int index = 0; index < 8; ++index) streams_.push_back(device::make_stream());
  }
  held_kernels(const held_kernels&) = delete;
  held_kernels& operator=(const held_kernels&) = delete;

  ~held_kernels() {
    device::store_relaxed(shared().release, 1U);
    for (const device::stream& each : streams_) cudaStreamSynchronize(each.get());
  }

  /// On a stream of its own. Returns whether all the blocks so far are then running.
  template <int Tag = 0>
  bool start(unsigned blocks = 1, unsigned threads = 2) {
    expect_cuda(test::launch(hold<Tag>, blocks, threads, streams_.at(kernels_++).get(), &shared(),
                             blocks_));
    blocks_ += blocks;
    for (unsigned block = 0, waited = 0; block < blocks_; ++block) {
      for (; device::load_relaxed(shared().arrived[block]) == 0; test::pause(1ms)) {
        if (++waited > 3000) return false;
      }
    }
    return true;
  }

 private:
  signals& shared() { return *reinterpret_cast<signals*>(memory_.get()); }

  device::pinned_memory memory_ = device::allocate_pinned(sizeof(signals));
  std::vector<device::stream> streams_;
  std::size_t kernels_ = 0;
  unsigned blocks_ = 0;
};

/// Two blocks pass lines back and forth, each a function of its flag, and count those that are not.
template <class = void>
__global__ void pass_lines(device::flagged_line* lines, std::uint32_t rounds, std::uint32_t* torn) {
  for (std::uint32_t round = 1; round <= rounds; ++round) {
    const std::uint64_t data = coll::detail::mix(round, threadIdx.x);
    if (blockIdx.x == 0) device::store_line(lines[blockDim.x + threadIdx.x], data, round);
    device::flagged_line seen{};
    while (!device::has_flag(seen = device::load_line(lines[blockIdx.x * blockDim.x + threadIdx.x]),
                             round))
      __nanosleep(20);
    if (device::data_of(seen) != data) device::store_relaxed(*torn, 1U);
    if (blockIdx.x == 1) device::store_line(lines[threadIdx.x], data, round);
  }
}

/// The teams go through their barriers in the reverse of their order.
template <class = void>
__global__ void take_turns(std::uint32_t* turn, unsigned jobs) {
  const device::team crew = device::team::for_jobs(jobs);
  if (crew.is_idle()) return;
  const unsigned own = crew.count() - 1 - crew.index();
  while (crew.thread() == 0 && device::load_relaxed(*turn) != own) __nanosleep(20);
  crew.sync();
  if (crew.thread() == crew.size() - 1) device::store_relaxed(*turn, own + 1);
}

cudaDeviceProp properties() {
  cudaDeviceProp found{};
  expect_cuda(cudaGetDeviceProperties(&found, device::current_device()));
  return found;
}

unsigned block_size() {
  return static_cast<unsigned>(
      std::min(device::most_threads, properties().maxThreadsPerMultiProcessor / 2));
}

/// Zeroed words in device memory.
class device_words {
 public:
  explicit device_words(std::size_t count) : memory_(device::allocate(4 * count)) {
    expect_cuda(cudaMemsetAsync(get(), 0, 4 * count, on.get()));
    expect_cuda(cudaStreamSynchronize(on.get()));
  }

  [[nodiscard]] std::uint32_t* get() const {
    return reinterpret_cast<std::uint32_t*>(memory_.get());
  }

  [[nodiscard]] std::uint32_t read(const void* word) const {
    std::uint32_t value = 0;
    expect_cuda(cudaStreamSynchronize(on.get()));
    device::copy_now(&value, word, 4, on);
    return value;
  }

  device::stream on = device::make_stream();

 private:
  device::device_memory memory_;
};

}  // namespace

TEST_CASE("probe: a running kernel and the host see each other's stores to pinned memory",
          "[threads][probe]") {
  CHECK(held_kernels().start());
}

TEST_CASE("probe: kernels on 8 streams fill the GPU with two blocks a multiprocessor",
          "[threads][probe]") {
  const auto blocks =
      static_cast<unsigned>(properties().multiProcessorCount * device::blocks_per_processor);
  held_kernels running;
  for (int kernel = 0; kernel < 8; ++kernel) REQUIRE(running.start(blocks / 8, block_size()));
}

TEST_CASE("probe: a kernel that was loaded ahead starts while another runs", "[threads][probe]") {
  cudaFuncAttributes attributes{};
  expect_cuda(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(hold<1>)));
  held_kernels running;
  CHECK((running.start() && running.start<1>()));
}

TEST_CASE("probe: a stream can copy to the host while a kernel runs on another",
          "[threads][probe]") {
  const device_words words(1);
  const device::pinned_memory copy = device::allocate_pinned(4);
  *copy = std::byte{1};
  held_kernels running;
  REQUIRE(running.start());
  device::copy_now(copy.get(), words.get(), 4, words.on);
  CHECK(*copy == std::byte{0});
}

TEST_CASE("probe: a line whose flags have arrived has its data", "[threads][probe]") {
  const device_words words(4 + 8 * std::size_t{block_size()});
  const auto rounds = static_cast<std::uint32_t>(block_size()) * 100;
  expect_cuda(test::launch(pass_lines<>, 2, block_size(), words.on.get(),
                           reinterpret_cast<device::flagged_line*>(words.get() + 4), rounds,
                           words.get()));
  CHECK(words.read(words.get()) == 0);
  CHECK(words.read(words.get() + 5) == rounds);
}

TEST_CASE("probe: the teams of a block wait and synchronise apart from one another",
          "[threads][probe]") {
  for (const unsigned jobs : {1U, 3U, 4U}) {
    const device_words turn(1);
    expect_cuda(test::launch(take_turns<>, 1, block_size(), turn.on.get(), turn.get(), jobs));
    CHECK(turn.read(turn.get()) == jobs);
  }
}

TEST_CASE("probe: a stream waits until a count has reached a value", "[threads][probe]") {
  const device_words words(2);
  const device::stream waiting = device::make_stream();
  device::listed_kernel::load_all();
  device::await_count(waiting.get(), words.get(), 0x01010100U);
  expect_cuda(cudaMemsetAsync(words.get() + 1, 1, 4, waiting.get()));
  test::pause(50ms);
  const std::uint32_t before = words.read(words.get() + 1);
  expect_cuda(test::launch(device::store_word<std::uint32_t>, 1, 1, words.on.get(), words.get(),
                           0x01010101U));
  expect_cuda(cudaStreamSynchronize(waiting.get()));
  CHECK(before == 0);
  CHECK(words.read(words.get() + 1) == 0x01010101U);
}

TEST_CASE("probe: a new stream never has the id of one that is gone", "[threads][probe]") {
  unsigned long long ids[2]{};
  for (unsigned long long& id : ids) expect_cuda(cudaStreamGetId(device::make_stream().get(), &id));
  CHECK(ids[0] != ids[1]);
}

TEST_CASE("probe: work in relaxed mode on another stream does not spoil a capture",
          "[threads][probe]") {
  const device_words words(1);
  cudaGraph_t graph = nullptr;
  expect_cuda(cudaStreamBeginCapture(words.on.get(), cudaStreamCaptureModeGlobal));
  const auto work = [&] {
    const device::relaxed_capture_scope relaxed;
    const device::stream other = device::make_stream();
    cudaMemsetAsync(words.get(), 1, 4, other.get());
    cudaStreamSynchronize(other.get());
  };
  work();
  std::jthread(work).join();
  REQUIRE(cudaStreamEndCapture(words.on.get(), &graph) == cudaSuccess);
  expect_cuda(cudaGraphDestroy(graph));
  CHECK(words.read(words.get()) == 0x01010101U);
}

TEST_CASE("probe: a kernel's fault shows in another thread's query of an old event",
          "[processes][probe]") {
  test::require_success(test::run_processes(1, [](int) {
    const device::stream on = device::make_stream();
    const device::event old = device::make_event();
    expect_cuda(cudaEventRecordWithFlags(old.get(), on.get(), cudaEventRecordDefault));
    expect_cuda(cudaEventSynchronize(old.get()));
    expect_cuda(test::launch(test::faulty_kernel<>, 1, 32, on.get()));
    bool is_seen = false;
    std::jthread([&] {
      for (int waited = 0; waited < 200 && !is_seen; ++waited, test::pause(10ms))
        is_seen = cudaEventQuery(old.get()) != cudaSuccess;
    }).join();
    expect(is_seen, "cudaEventQuery went on succeeding");
  }));
}

TEST_CASE("probe: IPC opens the middle of an allocation twice and outlasts its freeing",
          "[processes][probe]") {
  test::require_success(test::run_job({test::ranks_as::processes}, 2, [](coll::communicator& comm) {
    const device_words reader(1);
    auto words = std::make_unique<device_words>(1000);
    expect_cuda(cudaMemsetAsync(words->get() + 700, 7, 4, words->on.get()));
    expect_cuda(cudaStreamSynchronize(words->on.get()));
    auto theirs = device::window_address::of(reinterpret_cast<std::byte*>(words->get() + 700));
    coll::broadcast(comm, theirs, 0);
    expect(theirs.exported, "the allocation could not be exported");
    std::vector<device::imported_memory> opened;
    for (int turn = 0; comm.rank() == 1 && turn < 2; ++turn) {
      void* start = nullptr;
      expect_cuda(cudaIpcOpenMemHandle(&start, theirs.handle, cudaIpcMemLazyEnablePeerAccess));
      opened.emplace_back(static_cast<std::byte*>(start));
    }
    const auto check = [&](const char* otherwise) {
      expect(comm.rank() == 0 || reader.read(opened.front().get() + theirs.offset) == 0x07070707U,
             otherwise);
      coll::barrier(comm);
    };
    if (comm.rank() == 1) opened.pop_back();
    check("the mapping shows other memory");
    words.reset();  // As an NCCL program may do, as soon as its own rank has deregistered.
    coll::barrier(comm);
    check("the mapping changed when its owner freed it");
  }));
}
