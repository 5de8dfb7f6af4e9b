// Buffers that the peers read in place.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <span>
#include <vector>

#include "support.cuh"

using namespace std::chrono_literals;
using test::device_rank;
using test::expect;
using test::expect_cuda;
namespace device = coll::detail::device;

namespace {

/// Whether `calls` puts any data in the slots by which the first block gets its messages.
bool stages(device_rank& own, const std::function<void()>& calls) {
  const device::geometry& sizes = own.links().sizes();
  const auto ranks = static_cast<std::size_t>(own.size());
  std::vector<std::span<unsigned char>> slots;
  for (const device::lane& each : own.download(std::span(own.links().for_kernels().lanes, ranks))) {
    if (each.incoming == nullptr) continue;
    slots.emplace_back(reinterpret_cast<unsigned char*>(each.incoming->data_of(0, sizes)),
                       device::inbox::slots * sizes.slot_bytes);
    own.write(slots.back(), std::vector<unsigned char>(slots.back().size(), 0xEE));
  }
  own.meet();
  calls();
  const bool is_staged = std::ranges::any_of(slots, [&](std::span<unsigned char> each) {
    return own.download(each) != std::vector<unsigned char>(each.size(), 0xEE);
  });
  own.meet();
  return is_staged;
}

/// Whole slices, since a short last one would go as lines.
std::size_t long_count(const device_rank& own) {
  return static_cast<std::size_t>(own.size() * own.links().sizes().blocks) * 32768;
}

}  // namespace

DEVICE_TEST(unstaged, "long messages from allocated or registered memory are not staged") {
  test::require_success(test::run_on_device({mode}, 3, [](device_rank& own) {
    const std::size_t count = long_count(own);
    const std::span plain = own.upload(std::vector(count, 1.0F));
    expect(stages(own, [&] { coll::all_reduce(own.on(), plain); }));

    // The ranks' buffers differ in length, and in where the calls start in them.
    const auto skew = static_cast<std::size_t>(own.rank()) * 64;
    const std::span allocated = own.gpu.allocate<float>(count + skew);
    const std::span in = allocated.subspan(skew);
    static_cast<void>(own.take<float>(skew));
    const std::span out = own.take<float>(count);
    expect(own.gpu.register_buffer(out));
    own.write(in, std::vector(count, 1.0F));
    const int next = (own.rank() + 1) % 3;
    const std::size_t third = count / 3;
    expect(!stages(own, [&] {
      coll::all_reduce(own.on(), in, out);
      coll::all_reduce(own.on(), out);
      coll::reduce_scatter(own.on(), out, in.first(third));
      coll::all_gather(own.on(), in.first(third), out);
      coll::send_recv(own.on(), out, next, in, (next + 1) % 3);
    }));
    expect(own.download(in) == std::vector(count, 27.0F));

    own.gpu.deregister_buffer(out);
    expect(stages(own, [&] { coll::all_reduce(own.on(), out); }));
    own.gpu.deallocate(allocated);
    expect(own.download(out) == std::vector(count, 81.0F));
  }));
}

DEVICE_TEST(unexportable, "a buffer that a peer cannot read is staged and still right") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(test::run_on_device({mode, transport}, 2, [&](device_rank& own) {
      const std::size_t count = long_count(own);
      const device::pinned_memory pinned = device::allocate_pinned(count * sizeof(float));
      const std::span data = own.rank() == 0
                                 ? std::span(reinterpret_cast<float*>(pinned.get()), count)
                                 : own.take<float>(count);
      own.write(data, std::vector(count, 1.0F));
      own.meet();
      const bool is_readable =
          own.links().sizes().all_direct && (own.rank() == 1 || own.links().shares_streams());
      expect(own.gpu.register_buffer(data) == is_readable);
      coll::all_reduce(own.on(), data);
      expect(own.download(data) == std::vector(count, 2.0F));
      own.gpu.deregister_buffer(data);
    }));
  }
}

TEST_CASE("a root serves the peers that are ready while another is late", "[threads]") {
  std::atomic<int> finished{};
  test::require_success(test::run_on_device({}, 4, [&](device_rank& own) {
    own.register_pool();
    // A rank that lends its block finishes only once the root has read it.
    const std::size_t count = long_count(own) / 4;
    const std::span in = own.upload(std::vector(count, own.rank()));
    const std::span out = own.take<int>(4 * count);
    own.meet();
    for (int waited = 0; own.rank() == 1 && finished < 2; ++waited) {
      expect(waited < 10'000, "ranks 2 and 3 were held up by rank 1");
      test::pause(1ms);
    }
    coll::gather(own.on().with(coll::direct{}), in, out, 0);
    own.gpu.synchronize(own.stream());
    ++finished;
    if (own.rank() == 0)
      expect(own.download(out)[2 * count - 1] == 1 && own.download(out).back() == 3);
  }));
}

TEST_CASE("what a failed rank had lent is not taken for its data", "[processes]") {
  const test::outcomes ended =
      test::run_on_device({test::ranks_as::processes}, 2, [](device_rank& own) {
        own.register_pool();
        const std::span data = own.upload(std::vector(long_count(own), 7));
        if (own.rank() == 0) {
          coll::send(own.on(), data, 1);
          test::pause(100ms);
          // It fails without a word to rank 1, as if the diagnosis were still on its way.
          coll::detail::access::context(own.gpu).state.history().fail(
              {coll::errc::aborted, {0}, "quietly"});
          own.write(data, std::vector(data.size(), 0));
          own.meet();
          return own.meet();
        }
        own.meet();
        coll::recv(own.on(), data, 0);
        const test::outcome received = test::attempt([&] { own.gpu.synchronize(own.stream()); });
        own.meet();
        expect(received.says("it gave up the call"), received.message);
      });
  test::require_success(ended);
}

DEVICE_TEST(no_room, "an allocation that cannot be made leaves the communicator usable") {
  test::require_success(test::run_on_device({mode}, 2, [](device_rank& own) {
    const test::outcome refused = test::attempt(
        [&] { static_cast<void>(own.gpu.allocate<double>(own.rank() == 1 ? SIZE_MAX / 4 : 1)); });
    expect(refused.code == coll::errc::resource && refused.ranks == std::vector{1},
           refused.message);
    expect(own.gpu.allocate<int>(0).empty());
    const std::span word = own.take<int>(1);
    for (int held = 1; held < device::most_windows; ++held) own.gpu.register_buffer(word);
    expect(test::attempt([&] { own.gpu.register_buffer(word); }).says("at most 256"));
    test::check_sum(own, 10);
  }));
}

DEVICE_TEST(wrong_buffer, "a wrong buffer or a missing call in a registration is an error") {
  using mistake = std::pair<const char*, void (*)(device_rank&, std::span<int>, std::span<int>)>;
  const std::vector<mistake> mistakes{
      {"host memory",
       [](device_rank& own, std::span<int> a, std::span<int>) {
         std::vector<int> on_host(4);
         own.gpu.register_buffer(own.rank() == 1 ? std::span(on_host) : a);
       }},
      {"not the start of one from allocate",
       [](device_rank& own, std::span<int> a, std::span<int>) {
         own.gpu.deallocate(a.subspan(own.rank() == 1 ? 1 : 0));
       }},
      {"other than the one", [](device_rank& own, std::span<int> a,
                                std::span<int> b) { own.gpu.deallocate(own.rank() == 1 ? a : b); }},
      {"register_buffer()", [](device_rank& own, std::span<int> a, std::span<int>) {
         if (own.rank() == 1) own.gpu.register_buffer(a);
         coll::all_reduce(own.on(), a);
       }}};
  for (const mistake& each : mistakes) {
    const test::outcomes ended = test::run_on_device({mode}, 2, [&](device_rank& own) {
      const std::span a = own.gpu.allocate<int>(4);
      each.second(own, a, own.gpu.allocate<int>(4));
      own.gpu.synchronize(own.stream());
    });
    for (const test::outcome& one : ended) {
      INFO(one.message);
      CHECK(one.says(each.first));
    }
  }
}
