// A rank may write its next message into the buffer from which it is reading one.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>
#include <vector>

#include <detail/base/aligned_buffer.hpp>
#include <detail/base/copy.hpp>
#include <detail/channel/shm_queue.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace {

using coll::detail::shm_queue;
using test::expect;

std::vector<std::byte> bytes_from(std::size_t first, std::size_t count) {
  std::vector<std::byte> bytes(count);
  for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>((first + i) % 251);
  return bytes;
}

std::vector<int> ints_from(int first, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

void send(shm_queue& queue, std::span<const std::byte> data) {
  REQUIRE(queue.has_room(data.size()));
  queue.write(data);
  queue.post(1, data.size());
}

/// Stages `next`, if this processor does that.
std::vector<std::byte> receive(shm_queue& queue, std::size_t bytes,
                               std::span<const std::byte> next = {}) {
  REQUIRE(queue.has_message());
  const std::byte* const message = queue.take(1, bytes);
  std::vector<std::byte> got(bytes);
  const bool has_staged = queue.try_read_and_stage(message, got, next, false);
  REQUIRE(has_staged == (!next.empty() && coll::detail::refilling_pays()));
  if (!has_staged) std::copy_n(message, bytes, got.begin());
  queue.release();
  return got;
}

struct by_way_of_output {};

/// The two ends of a queue.
struct queue_pair {
  explicit queue_pair(bool uses_few) {
    memory.grow(shm_queue::shared_bytes);
    const std::span shared(memory.data(), shm_queue::shared_bytes);
    std::ranges::fill(shared, std::byte{});
    own = shm_queue(shared, true, false, uses_few);
    peer = shm_queue(shared, false, false, uses_few);
  }

  coll::detail::aligned_buffer memory;
  shm_queue own;
  shm_queue peer;
};

}  // namespace

/// What it sends is not there until the slice has begun.
template <>
struct coll::all_to_all_policy<by_way_of_output> {
  static constexpr std::string_view name = "by way of output";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    for (int rank = 0; rank < n; ++rank) p.copy(p.input().part(rank), out.part(rank));
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), out.part(me + step));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }
};

#if defined(__x86_64__)
TEST_CASE("a copy that refills its source is exact at any length and alignment", "[staging]") {
  if (!coll::detail::has_avx2()) return test::report_skip("this processor has no AVX2");
  const std::vector<std::byte> message = bytes_from(0, 1200), next = bytes_from(100, 1200);
  const std::array<std::size_t, 8> lengths{0, 1, 63, 128, 191, 192, 1000, 1024};
  for (std::size_t skew = 0; skew < 128; ++skew) {
    for (const std::size_t read : lengths) {
      for (const std::size_t written : lengths) {
        std::vector<std::byte> buffer = message, refilled = message, to(1200), copied(1200);
        std::copy_n(message.begin(), read, &copied[skew / 2]);
        std::copy_n(next.begin(), written, refilled.begin());
        coll::detail::copy_and_refill({&to[skew / 2], read}, buffer.data(), {next.data(), written},
                                      skew % 2 != 0);
        coll::detail::finish_streaming();
        REQUIRE((to == copied && buffer == refilled));
      }
    }
  }
}
#endif

TEST_CASE("what a queue has staged serves only the very next message", "[staging]") {
  constexpr std::size_t bytes = 20'000;
  queue_pair ends(false);
  shm_queue &own = ends.own, &peer = ends.peer;
  const std::vector<std::byte> question = bytes_from(0, bytes), other = bytes_from(9, bytes);
  std::vector<std::byte> answer = bytes_from(50, bytes);
  const auto stage = [&] {
    send(peer, question);
    REQUIRE(receive(own, bytes, answer) == question);
  };
  const auto deliver = [&](std::span<const std::byte> data) {
    send(own, data);
    REQUIRE(std::ranges::equal(receive(peer, data.size()), data));
  };
  stage();
  deliver(answer);
  stage();
  deliver(other);

  answer.reserve(2 * bytes);
  stage();
  answer.resize(2 * bytes, std::byte{7});
  deliver(answer);

  stage();
  deliver(std::span(other).first(8));
  std::ranges::reverse(answer);
  deliver(answer);

  // A change that no caller may make shows that the message is not copied again.
  stage();
  const std::vector<std::byte> staged = answer;
  std::ranges::reverse(answer);
  send(own, answer);
  REQUIRE(receive(peer, answer.size()) == (coll::detail::refilling_pays() ? staged : answer));
}

TEST_CASE("what a queue has staged is forgotten if its buffer is handed back", "[staging]") {
  const std::vector<std::byte> question = bytes_from(0, 20'000), answer = bytes_from(50, 20'000);
  for (const bool uses_few : {false, true}) {
    for (int later = 1; later < 24; ++later) {
      queue_pair ends(uses_few);
      for (int turn = 0; turn <= later; ++turn) {
        send(ends.peer, question);
        receive(ends.own, question.size(), std::span(answer).first(turn == 0 ? answer.size() : 0));
        REQUIRE(ends.peer.released() == static_cast<std::uint32_t>(turn) + 1);
      }
      send(ends.own, answer);
      REQUIRE(receive(ends.peer, answer.size()) == answer);
    }
  }
}

TEST_CASE("a long call that is repeated uses each call's own data", "[staging]") {
  const auto job = [](coll::communicator& comm) {
    const int me = comm.rank(), ranks = comm.size();
    for (const int block : {20'001, 70'003}) {
      const auto length = static_cast<std::size_t>(block);
      std::vector<int> in(length * static_cast<std::size_t>(ranks)), out(in.size());
      for (int turn = 0; turn < 4; ++turn) {
        const auto start = [turn](int rank) { return 1'000'000 * rank + 7 * turn; };
        const auto check_blocks = [&](int first) {
          for (int rank = 0; rank < ranks; ++rank) {
            const std::span got(&out[static_cast<std::size_t>(rank) * length], length);
            expect(std::ranges::equal(got, ints_from(start(rank) + first, length)));
          }
        };
        std::iota(in.begin(), in.end(), start(me));
        coll::all_gather(comm, std::span(in).first(length), out);
        check_blocks(0);
        const bool is_in_place = turn % 2 != 0;
        for (const int root : {0, 1}) {
          std::ranges::fill(out, -1);
          const std::span own(is_in_place ? &out[static_cast<std::size_t>(me) * length] : in.data(),
                              length);
          std::iota(own.begin(), own.end(), start(me));
          coll::gather(comm, own, out, root);
          if (me == root) check_blocks(0);
        }
        out = in;
        coll::all_to_all(comm, is_in_place ? out : in, out);
        check_blocks(me * block);
        std::ranges::fill(out, -1);
        coll::all_to_all(comm.with(by_way_of_output{}), in, out);
        check_blocks(me * block);
        out = in;
        coll::all_reduce(comm, is_in_place ? out : in, out, coll::max{});
        expect(out == ints_from(start(ranks - 1), out.size()));
        if (me >= 2) continue;
        const std::size_t counts[] = {2 * length, 2 * length - 9'001};
        coll::send_recv(comm, std::span(in).first(counts[me]), 1 - me,
                        std::span(out).first(counts[1 - me]), 1 - me);
        expect(std::ranges::equal(std::span(out).first(counts[1 - me]),
                                  ints_from(start(1 - me), counts[1 - me])));
      }
    }
  };
  for (const test::setting& how : test::settings()) {
    for (const int ranks : {2, 3}) test::require_success(test::run_job(how, ranks, job));
  }
}
