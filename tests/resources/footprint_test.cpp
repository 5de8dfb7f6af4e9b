// What a call costs in memory, allocations and processor time. Sanitizers distort all three, so
// their builds leave this file out.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <detail/os/shared_memory.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::detail::kibibyte;
using coll::detail::mebibyte;
using test::expect;

namespace {

thread_local std::size_t allocations = 0;

/// A huge buffer that costs next to no memory: one stretch mapped over and over, and then a last
/// one of its own, so that a call which stops short or wraps round is found out.
class mirrored {
 public:
  static constexpr std::size_t period = 2 * mebibyte;

  explicit mirrored(std::size_t bytes)
      : bytes_(bytes),
        mapped_(coll::detail::round_up(bytes, period)),
        base_(static_cast<std::uint8_t*>(
            ::mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    const coll::detail::descriptor file(::memfd_create("mirrored", 0));
    expect(::ftruncate(file.get(), 2 * period) == 0);
    for (std::size_t at = 0; at < mapped_; at += period) {
      expect(::mmap(base_ + at, period, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.get(),
                    at + period == mapped_ ? period : 0) != MAP_FAILED);
    }
  }
  mirrored(const mirrored&) = delete;
  mirrored& operator=(const mirrored&) = delete;
  ~mirrored() { ::munmap(base_, mapped_); }

  [[nodiscard]] std::span<std::uint8_t> all() const { return {base_, bytes_}; }
  [[nodiscard]] std::span<std::uint8_t> body() const { return all().first(period); }
  [[nodiscard]] std::span<std::uint8_t> tail() const { return all().subspan(mapped_ - period); }

 private:
  std::size_t bytes_;
  std::size_t mapped_;
  std::uint8_t* base_;
};

std::size_t status_bytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) continue;
  std::size_t kibibytes = 0;
  expect(static_cast<bool>(status >> kibibytes));
  return kibibytes * kibibyte;
}

/// Leaves out the program's code, which the kernel maps and drops by hundreds of KiB as it likes.
std::size_t resident_data() { return status_bytes("RssAnon:") + status_bytes("RssShmem:"); }

/// Returns the most memory that this process has held at any moment up to the end of the call,
/// apart from the call's two buffers.
template <class Op = coll::sum>
std::size_t reduce_huge(coll::communicator& comm, std::size_t bytes, Op add = {}) {
  const std::size_t shared_before = status_bytes("RssShmem:");
  const mirrored in(bytes);
  const mirrored out(bytes);
  std::ranges::fill(in.body(), 1);
  std::ranges::fill(in.tail(), 3);
  // The kernel counts a page once for each mapping, and all of them are populated by now.
  const std::size_t buffers = status_bytes("RssShmem:") - shared_before;
  coll::all_reduce(comm, in.all(), out.all(), add);
  const std::size_t peak = status_bytes("VmHWM:") - buffers;
  expect(std::ranges::all_of(out.body(), [&](int each) { return each == comm.size(); }));
  expect(std::ranges::all_of(out.tail(), [&](int each) { return each == 3 * comm.size(); }));
  return peak;
}

constexpr std::size_t memory_limit = 32 * mebibyte;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  ++allocations;
  const auto unit = static_cast<std::size_t>(alignment);
  if (void* const memory = std::aligned_alloc(unit, coll::detail::round_up(bytes, unit)))
    return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
// NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): it counts a `delete` and this as two.
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}

TEST_CASE("a rank of 8 stays under 32 MiB for a message of 1 GiB", "[footprint]") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(
        test::run_job({test::ranks_as::processes, transport}, 8, [](coll::communicator& comm) {
          const std::size_t peak = reduce_huge(comm, 1024 * mebibyte);
          expect(peak < memory_limit, std::to_string(peak) + " bytes were resident");
        }));
  }
}

TEST_CASE("the measure of peak memory sees what a call frees before it returns", "[footprint]") {
  test::require_success(test::run_job({test::ranks_as::processes, "shm"}, 2, [](auto& comm) {
    bool has_allocated = false;
    const auto wasteful_add = [&has_allocated](std::uint8_t a, std::uint8_t b) {
      if (!std::exchange(has_allocated, true)) {
        ::munmap(::mmap(nullptr, memory_limit, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                 memory_limit);
      }
      return static_cast<std::uint8_t>(a + b);
    };
    expect(reduce_huge(comm, 8 * mebibyte, wasteful_add) >= memory_limit);
    expect(status_bytes("VmRSS:") < memory_limit);
  }));
}

TEST_CASE("a count may pass 2^32", "[footprint]") {
  test::require_success(test::run_job({test::ranks_as::processes, "shm"}, 2, [](auto& comm) {
    reduce_huge(comm, (std::size_t{1} << 32) + 17);
  }));
}

TEST_CASE("a call allocates nothing once its links are open", "[footprint]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      std::vector<float> values(300'000);
      const auto sweep = [&] {
        for (const std::size_t count : {1U, 1000U, 300'000U}) {
          coll::all_reduce(comm, std::span(values).first(count));
          int heard = 0;
          coll::send_recv(comm, 1, (comm.rank() + 1) % 3, heard, (comm.rank() + 2) % 3);
          coll::all_reduce(comm.with(coll::ring{}), std::span(values).first(count));
        }
      };
      sweep();
      const std::size_t before = allocations;
      expect(before > 0);
      for (int turn = 0; turn < 20; ++turn) sweep();
      if (comm.rank() == 0) test::pause(400ms);  // A stall is reported without allocating, too.
      sweep();
      expect(allocations == before);
    }));
  }
}

TEST_CASE("a shared block that the system could never supply is refused at once", "[footprint]") {
  test::require_success(test::run_job({}, 1, [](coll::communicator& comm) {
    const auto refuses = [](auto allocator) {
      constexpr std::size_t huge = std::size_t{1} << 44;
      return test::attempt([&] {
               char* volatile block = allocator.allocate(huge);
               allocator.deallocate(block, huge);
             })
          .threw;
    };
    expect(refuses(coll::shared_allocator<char>(comm)) == refuses(std::allocator<char>()));
  }));
}

TEST_CASE("a repeated halo exchange allocates nothing", "[footprint]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      coll::halo<double> halo(
          comm, {6, 64, 64},
          {.ranks = {3, 1, 1}, .ghosts = {1, 1, 1}, .periodic = {true, true, true}});
      std::vector<double> now(std::size_t{6} * 64 * 64), next = now;
      halo.exchange(now);
      std::size_t before = allocations;
      for (int turn = 0; turn < 20; ++turn) halo.exchange(turn % 2 == 0 ? next : now);
      expect(allocations == before);
      for (int turn = 0; turn < 40; ++turn) {
        if (turn == 20) before = allocations;
        halo.start(turn % 2 == 0 ? next : now);
        halo.wait();
      }
      expect(allocations == before, "start and wait allocate");
    }));
  }
}

TEST_CASE("the first call with counts allocates nothing on open links", "[footprint]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const std::vector<std::size_t> counts{2, 2, 2};
    std::vector<int> in(2), out(6);
    coll::all_gather(comm.with(coll::direct{}), in, out);
    const std::size_t before = allocations;
    coll::all_gather_v(comm.with(coll::direct{}), in, out, counts);
    expect(allocations == before);
  }));
}

TEST_CASE("ten million calls hold their memory flat", "[soak]") {
  test::require_success(test::run_job({test::ranks_as::processes, "shm"}, 2, [](auto& comm) {
    std::size_t settled = 0;  // Measuring takes memory too, the first time.
    for (int round = 0; round < 10'000; ++round) {
      coll::communicator part = comm.split(0);
      std::vector<int> data(static_cast<std::size_t>(round % 100), 1);
      coll::broadcast(comm.async(), data, round % 2).wait();
      int heard = -1;
      coll::send_recv(comm, round, 1 - comm.rank(), heard, 1 - comm.rank(), round);
      if (round % 10 == 0) coll::barrier(part);
      for (int call = 0; call < 1000; ++call) expect(coll::all_reduce(comm, call) == 2 * call);
      if (round == 0 || round == 5000) settled = resident_data();
    }
    const std::size_t last = resident_data();
    expect(last < settled + 128 * kibibyte, "it grew by " + std::to_string(last - settled));
  }));
}

TEST_CASE("a waiting rank sleeps", "[footprint]") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(
        test::run_job({test::ranks_as::processes, transport}, 2, [](coll::communicator& comm) {
          expect(coll::all_reduce(comm, 1) == 2);
          const std::clock_t start = std::clock();
          if (comm.rank() == 1) test::pause(2s);
          expect(coll::all_reduce(comm, 1) == 2);
          expect(std::clock() - start < 2 * CLOCKS_PER_SEC / 50, "it used over 2% of a core");
        }));
  }
}
