// In shared memory, a message that goes one way is read while its sender is still writing it.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <memory>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include <detail/channel/byte_stream.hpp>
#include <detail/channel/peer_wait.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace parts_test {

using namespace std::chrono_literals;
using test::expect;

constexpr std::size_t count = 49'152;
constexpr std::size_t readable = 32'768;  // A whole number of pages on any system.
const test::setting in_processes{test::ranks_as::processes, "shm"};

template <class T>
T* map_zeros(int flags) {
  void* const memory =
      ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  expect(memory != MAP_FAILED);
  return static_cast<T*>(memory);
}

/// Rank 0 sends `count` ints to rank 1, and stops part of the way through at a page that it cannot
/// read. The two ranks share this object.
class stalled_send {
 public:
  static auto make() {
    current = std::construct_at(map_zeros<stalled_send>(MAP_SHARED));
    const auto unmap = [](stalled_send* it) { ::munmap(it, sizeof *it); };
    return std::unique_ptr<stalled_send, decltype(unmap)>(current);
  }

  /// Opens the link, and returns once the send has stalled or, on rank 0, has ended.
  void start(coll::communicator& comm, int tag = 0) {
    int other = 0;
    coll::send_recv(comm, comm.rank(), 1 - comm.rank(), other, 1 - comm.rank());
    if (comm.rank() == 1) return await(has_stalled_);
    sent_ = *map_zeros<int[count]>(MAP_PRIVATE);
    std::iota(sent_.begin(), sent_.end(), 1);
    for (const int signal : {SIGSEGV, SIGBUS}) std::signal(signal, [](int) { current->stall(); });
    protect(PROT_NONE);
    coll::send(comm, sent_, 1, tag);
  }

  void resume() { may_go_on_ = true; }

  void kill_sender() {
    is_fatal_ = true;
    resume();
  }

 private:
  static inline stalled_send* current = nullptr;

  static void await(const std::atomic<bool>& flag) {
    for (int naps = 0; !flag; ++naps) {
      if (naps == 30'000) std::raise(SIGKILL);
      std::this_thread::sleep_for(1ms);
    }
  }

  void protect(int access) const {
    ::mprotect(&sent_[readable], (count - readable) * sizeof(int), access);
  }

  void stall() {
    has_stalled_ = true;
    await(may_go_on_);
    if (is_fatal_) std::raise(SIGKILL);
    protect(PROT_READ);
  }

  std::atomic<bool> has_stalled_;
  std::atomic<bool> may_go_on_;
  std::atomic<bool> is_fatal_;
  std::span<int> sent_;
};

bool is_whole(const std::vector<int>& got) {
  std::vector<int> sent(count);
  std::iota(sent.begin(), sent.end(), 1);
  return got == sent;
}

TEST_CASE("a receive waits for a sender that stalls in the middle of its message", "[parts]") {
  const auto send = stalled_send::make();
  test::require_success(test::run_job(in_processes, 2, [&](coll::communicator& comm) {
    send->start(comm);
    if (comm.rank() == 0) return;
    const std::jthread later([&] {
      std::this_thread::sleep_for(100ms);
      send->resume();
    });
    std::vector<int> got(count);
    coll::recv(comm, got, 0);
    expect(is_whole(got));
  }));
}

TEST_CASE("a request that has part of its message can be neither finished nor cancelled",
          "[parts]") {
  const auto send = stalled_send::make();
  test::require_success(test::run_job(in_processes, 2, [&](coll::communicator& comm) {
    send->start(comm);
    if (comm.rank() == 0) return;
    std::vector<int> got(count);
    coll::request pending = coll::recv(comm.async(), got, 0);
    expect(!coll::try_probe(comm, 0));  // It moves the link.
    expect(!pending.test() && !pending.cancel());
    send->resume();
    pending.wait();
    expect(is_whole(got));
  }));
}

TEST_CASE("a message that is being copied aside goes to a receive that starts meanwhile",
          "[parts]") {
  const auto send = stalled_send::make();
  test::require_success(test::run_job(in_processes, 2, [&](coll::communicator& comm) {
    send->start(comm, 7);
    if (comm.rank() == 0) return coll::send(comm, 5, 1, 8);
    int last = 0;
    coll::request second = coll::recv(comm.async(), last, 0, 8);
    expect(coll::probe(comm, 0, 7).count == count);
    std::vector<int> got(count);
    coll::request first = coll::recv(comm.async(), got, 0, 7);
    expect(!first.test() && !second.test());
    send->resume();
    first.wait();
    second.wait();
    expect(is_whole(got) && last == 5);
  }));
}

TEST_CASE("a receive fails if its sender dies in the middle of the message", "[parts]") {
  const auto send = stalled_send::make();
  const test::outcomes ended = test::run_job(in_processes, 2, [&](coll::communicator& comm) {
    send->start(comm);
    std::vector<int> got(count, -1);
    coll::request pending = coll::recv(comm.async(), got, 0);
    expect(!coll::try_probe(comm, 0));
    send->kill_sender();
    const test::outcome received = test::attempt([&] { pending.wait(); });
    expect(received.code == coll::errc::peer_lost && received.ranks == std::vector{0});
    expect(got.front() == 1, "nothing was read before the message was whole");
    expect(std::all_of(got.begin() + readable, got.end(), [](int each) { return each == -1; }));
    test::succeed_abruptly();
  });
  CHECK(ended[0].signal == SIGKILL);
  test::require_success({ended[1]});
}

TEST_CASE("a try at half a message takes none of it, and without polls writes nothing", "[parts]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    using namespace coll::detail;
    const call_state& state = access::context(comm).state();
    deadline limit(20s);
    const std::unique_ptr link = open_link(state, limit, 1 - comm.rank(), 12345, [] {});
    std::vector<int> data(count, -1);
    const std::span bytes = std::as_writable_bytes(std::span(data));
    if (comm.rank() == 0) {
      std::iota(data.begin(), data.end(), 1);
      shm_queue queue(link->memory(), true);
      queue.write_in_parts(bytes, [&] {
        queue.post(0, bytes.size());
        coll::barrier(comm);
        coll::barrier(comm);
      });
      return coll::barrier(comm);
    }
    byte_stream stream(*link, false, *state.owner());
    coll::barrier(comm);
    expect(stream.try_receive({}, false) == 0);
    expect(!stream.try_receive_body(0, bytes, 0) && data.front() == -1);
    expect(!stream.try_receive_body(0, bytes, 5) && data.front() == 1 && data.back() == -1);
    coll::barrier(comm);
    coll::barrier(comm);
    std::ranges::fill(data, -1);
    expect(stream.try_receive_body(0, bytes, 0) && is_whole(data));
  }));
}

}  // namespace parts_test
