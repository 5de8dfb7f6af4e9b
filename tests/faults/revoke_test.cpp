// A call that has thrown has let go of its buffers, whatever its links were doing with them.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>
#include <thread>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace revoke_test {
namespace {

using namespace std::chrono_literals;
using test::expect;

constexpr std::size_t count = std::size_t{1} << 20;

/// Repeats `call(in, out)` until it throws. A later read of the input then faults, and a later
/// write to the output shows, even if a network card makes it.
void check_buffers_after(coll::communicator& comm,
                         const std::function<void(std::span<int>, std::span<int>)>& call) {
  coll::communicator spared = comm.split(0);
  constexpr std::size_t bytes = count * sizeof(int);
  auto* const memory = static_cast<int*>(
      ::mmap(nullptr, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::span in(memory, count), out(memory + count, count);
  const test::outcome ended = test::attempt([&] {
    while (true) call(in, out);
  });
  expect(::mprotect(in.data(), bytes, PROT_NONE) == 0);
  std::ranges::fill(out, -1);
  expect(ended.says("enough"), ended.message);

  // Another communicator still works, and makes the transport progress.
  for (int turn = 0; turn < 3; ++turn) {
    expect(coll::all_reduce(spared, 1) == comm.size());
    test::pause(10ms);
  }
  expect(std::ranges::count(out, -1) == std::ssize(out), "the output was written after the throw");
  ::munmap(memory, 2 * bytes);
  coll::communicator rest = comm.shrink();
  expect(coll::all_reduce(rest, 1) == comm.size());
}

}  // namespace
}  // namespace revoke_test

TEST_CASE("an operator that throws in mid-call leaves no buffer in use", "[revoke]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      std::size_t left = comm.rank() == 1 ? revoke_test::count / 2 : SIZE_MAX;
      revoke_test::check_buffers_after(comm, [&](std::span<int> in, std::span<int> out) {
        coll::all_reduce(comm, in, out, [&left](int a, int b) {
          if (--left == 0) throw std::domain_error("enough");
          return a + b;
        });
      });
    }));
  }
}

TEST_CASE("an abort in mid-call leaves no buffer in use", "[revoke]") {
  using namespace std::chrono_literals;
  for (const test::setting& how : test::all_settings()) {
    for (const bool is_collective : {true, false}) {
      INFO(how.name() << (is_collective ? ", all_to_all" : ", send_recv"));
      test::require_success(test::run_job(how, 2, [=](coll::communicator& comm) {
        std::jthread aborter;
        int calls = 0;
        revoke_test::check_buffers_after(comm, [&](std::span<int> in, std::span<int> out) {
          if (++calls == 2 && comm.rank() == 0) {
            aborter = std::jthread([&comm] {
              test::pause(3ms);
              comm.abort("enough");
            });
          }
          is_collective ? coll::all_to_all(comm, in, out)
                        : coll::send_recv(comm, in, 1 - comm.rank(), out, 1 - comm.rank());
        });
      }));
    }
  }
}
