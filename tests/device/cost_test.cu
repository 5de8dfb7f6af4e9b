// What a call costs, in the things that can be counted with no GPU.

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "../../bench/shots.hpp"
#include "support.cuh"

using test::device_rank;
using test::expect;
namespace device = coll::detail::device;

namespace {

/// For each round of an all-reduce's latest table, its steps; negative if the round waits for data.
template <class Algo>
std::vector<int> rounds_of(device_rank& own, std::span<float> data) {
  using namespace coll::detail;
  coll::all_reduce(own.on().with(Algo{}), data);
  own.gpu.synchronize(own.stream());
  const device::table_key key{&device::device_form_of<all_reduce_call, Algo, float, coll::sum>,
                              data.size_bytes(),
                              0,
                              {true, false, false}};
  const device::compiled_call& kept = access::context(own.gpu).tables.find(
      key, []() -> device::compiled_call { throw std::logic_error("the table was not kept"); });
  expect(kept.words.size() <= device::kernel_call::inline_words, "the table needs an upload");
  std::vector<int> rounds;
  for (unsigned at = kept.schedule.lead.first; at < kept.schedule.lead.end;) {
    const int size = device::table_step::at(&kept.words[at]).round_size;
    bool receives = false;
    for (int index = 0; index < size; ++index, at += device::table_step::words) {
      const device::table_step step = device::table_step::at(&kept.words[at]);
      for (unsigned source = 1; source <= step.sources; ++source)
        receives |= device::table_operand{kept.words[step.pieces_at + source]}.peer() >= 0;
    }
    rounds.push_back(receives ? -size : size);
  }
  return rounds;
}

/// The fences that all the ranks make in some calls.
long fences_in(device_rank& own, const std::function<void()>& calls) {
  own.meet();
  const long before = stand_in::fences();
  own.meet();
  calls();
  own.gpu.synchronize(own.stream());
  own.meet();
  return stand_in::fences() - before;
}

using named_call = std::pair<const char*, std::function<void()>>;

std::vector<named_call> every_collective(device_rank& own, std::span<float> in,
                                         std::span<float> out) {
  const std::size_t block = in.size() / static_cast<std::size_t>(own.size());
  const std::vector<std::size_t> counts(static_cast<std::size_t>(own.size()), block);
  const int next = (own.rank() + 1) % own.size();
  const int previous = (own.rank() + own.size() - 1) % own.size();
  const auto on = own.on();
  return {{"all_reduce", [=] { coll::all_reduce(on, in, out); }},
          {"reduce", [=] { coll::reduce(on, in, out, 0); }},
          {"reduce_scatter", [=] { coll::reduce_scatter(on, in, out.first(block)); }},
          {"broadcast", [=] { coll::broadcast(on, out, 0); }},
          {"all_gather", [=] { coll::all_gather(on, in.first(block), out); }},
          {"all_gather_v", [=] { coll::all_gather_v(on, in.first(block), out, counts); }},
          {"gather", [=] { coll::gather(on, in.first(block), out, 0); }},
          {"scatter", [=] { coll::scatter(on, in, out.first(block), 0); }},
          {"all_to_all", [=] { coll::all_to_all(on, in, out); }},
          {"all_to_all_v", [=] { coll::all_to_all_v(on, in, counts, out, counts); }},
          {"inclusive_scan", [=] { coll::inclusive_scan(on, in, out); }},
          {"exclusive_scan", [=] { coll::exclusive_scan(on, in, out, 0.0F); }},
          {"barrier", [=] { coll::barrier(on); }},
          {"send_recv", [=] { coll::send_recv(on, in, next, out, previous); }},
          {"a group", [=] {
             on.group([&](auto& all) {
               for (std::size_t peer = 0; peer < counts.size(); ++peer) {
                 coll::send(all, in.subspan(peer * block, block), static_cast<int>(peer));
                 coll::recv(all, out.subspan(peer * block, block), static_cast<int>(peer));
               }
             });
           }}};
}

}  // namespace

TEST_CASE("on 8 ranks two-shot waits for its peers twice and one-shot once", "[threads]") {
  test::require_success(test::run_on_device({}, 8, [](device_rank& own) {
    expect(rounds_of<coll::automatic>(own, own.take<float>(256)) == std::vector{1, -1});
    expect(rounds_of<coll::automatic>(own, own.take<float>(300'001)) == std::vector{7, -1, -7});
    const std::vector<int> ring = rounds_of<coll::ring>(own, own.take<float>(300'001));
    expect(ring.size() == 15 && std::ranges::count(ring, -1) == 14);
  }));
}

TEST_CASE("each of 7 peers has warps of its own", "[threads]") {
  stand_in::pretended().threads_per_processor = 64;
  const test::outcomes ended = test::run_on_device({}, 8, [](device_rank& own) {
    expect(own.links().threads() / warpSize == 16);  // As on a GPU.
    for (const std::size_t count : {20'000U, 300'001U}) test::check_sum(own, count);
  });
  stand_in::pretended() = {};
  test::require_success(ended);
}

TEST_CASE("lines need no fence and a long message needs one at its sender", "[threads]") {
  test::require_success(test::run_on_device({}, 8, [](device_rank& own) {
    const device::geometry& sizes = own.links().sizes();
    const auto blocks = static_cast<std::size_t>(sizes.blocks);
    const std::size_t by_lines = 8 * blocks * sizes.line_bytes / sizeof(float);
    const std::span in = own.take<float>(2 * by_lines);
    const std::span out = own.take<float>(2 * by_lines);
    for (const named_call& each : every_collective(own, in.first(256), out.first(256)))
      expect(fences_in(own, each.second) == 0, each.first);
    const auto two_shot = own.on().with(shots<2>{});
    expect(fences_in(own, [&] { coll::all_reduce(two_shot, in.first(by_lines)); }) == 0);

    const auto messages = static_cast<long>(blocks) * 8 * 14;
    expect(fences_in(own, [&] { coll::all_reduce(two_shot, in, out); }) == messages);
    own.register_pool();
    expect(fences_in(own, [&] { coll::all_reduce(two_shot, in, out); }) == messages);
  }));
}

TEST_CASE("a call is one launch and at most five questions to the runtime", "[threads]") {
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);  // NOLINT(concurrency-mt-unsafe)
  test::require_success(test::run_on_device({}, 8, [](device_rank& own) {
    const std::span in = own.take<float>(4096);
    const std::span out = own.take<float>(4096);
    // The device, whether the stream is capturing, which stream it is, and where each buffer is.
    for (const long pointers : {2, 0}) {
      if (pointers == 0) own.register_pool();
      for (const named_call& each : every_collective(own, in, out)) {
        own.meet();
        const long launches = stand_in::launches();
        own.meet();
        const long before = stand_in::runtime_calls();
        each.second();
        const long calls = stand_in::runtime_calls() - before;
        const long buffers = each.first == std::string_view("a group") ? 8 : 1;
        expect(calls <= 4 + pointers * buffers,
               coll::detail::concat(each.first, " made ", calls, " calls"));
        own.gpu.synchronize(own.stream());
        own.meet();
        expect(stand_in::launches() - launches == 8, each.first);
        own.meet();  // Before any rank launches another.
      }
    }
  }));
}

TEST_CASE("a call that does not stall stores nothing in host memory", "[threads]") {
  test::require_success(test::run_on_device({}, 2, [](device_rank& own) {
    const std::span data = own.take<float>(40'000);
    const auto is_blank = [&] {
      device::status_page& page = own.links().status();
      device::call_log log{};
      device::copy_words(page.log, log);
      return std::ranges::all_of(std::as_bytes(std::span(&log, 1)),
                                 [](std::byte each) { return each == std::byte{}; }) &&
             device::load_relaxed(page.stall) == 0;
    };
    // The root has finished before the other rank starts, so neither waits.
    for (const std::size_t count : {10U, 40'000U}) {
      if (own.rank() == 1) own.meet();
      coll::broadcast(own.on(), data.first(count), 0);
      own.gpu.synchronize(own.stream());
      if (own.rank() == 0) own.meet();
      own.meet();
    }
    expect(is_blank());

    // One that stalls does store there, which shows that the check above can fail.
    if (own.rank() == 1) own.meet();
    coll::barrier(own.on());
    for (int waited = 0; own.rank() == 0 && is_blank(); ++waited) {
      expect(waited < 10'000, "a stall left no trace");
      test::pause(std::chrono::milliseconds(1));
    }
    if (own.rank() == 0) own.meet();
    own.gpu.synchronize(own.stream());
  }));
}

TEST_CASE("eight communicators with a rank on each GPU can all be waiting at once", "[threads]") {
  test::require_success(test::run_on_device({}, 2, [](device_rank& own) {
    std::vector<device::stream> streams;
    std::vector<coll::device_communicator> all;
    std::vector<std::span<float>> data;
    for (int index = 0; index < 8; ++index) {
      streams.push_back(device::make_stream());
      all.emplace_back(own.comm);
      data.push_back(own.upload(std::vector(50'000, 1.0F)));
    }
    // Rank 0 has started all eight before rank 1 starts the last of them, and that alone.
    if (own.rank() == 1) own.meet();
    for (std::size_t turn = 0; turn < 8; ++turn) {
      const std::size_t index = own.rank() == 0 ? turn : 7 - turn;
      coll::all_reduce(all[index].on(streams[index].get()).within(std::chrono::seconds(20)),
                       data[index]);
      if (own.rank() == 0) test::pause(std::chrono::milliseconds(10));
      if (own.rank() == 1) all[index].synchronize(streams[index].get());
    }
    if (own.rank() == 0) own.meet();
    for (std::size_t index = 0; index < 8; ++index) {
      all[index].synchronize(streams[index].get());
      expect(own.download(data[index]) == std::vector(50'000, 2.0F));
    }
    own.meet();
  }));
}
