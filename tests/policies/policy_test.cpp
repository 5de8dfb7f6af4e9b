#include <algorithm>
#include <cstddef>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <detail/base/aligned_buffer.hpp>
#include <detail/channel/shm_queue.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

namespace {

struct eager {};
struct chain {};
template <int Fault>
struct broken {};

}  // namespace

/// For two ranks: both send twice before either receives, which needs all that a link must hold.
template <>
struct coll::all_reduce_policy<eager> {
  static constexpr std::string_view name = "eager";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int other = 1 - p.rank();
    for (int part = 0; part < 2; ++part) p.send(other, p.input().part(part));
    for (int part = 0; part < 2; ++part) {
      p.fold(from(other, p.input().part(part)), to(p.output().part(part)));
    }
  }
};

/// Up the line of ranks and down again, a part at a time: long runs of one-way traffic.
template <>
struct coll::all_reduce_policy<chain> {
  static constexpr std::string_view name = "chain";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const peers before{me == 0 ? 0 : me - 1, me}, after{me + 1, me + 1 == n ? n : me + 2};
    for (int part = 0; part < n; ++part) {
      p.fold(from(before, p.input().part(part)), to(p.output().part(part), after));
    }
    for (int part = 0; part < n; ++part) {
      if (me + 1 == n) {
        p.send(me - 1, p.output().part(part));
      } else {
        p.fold(from(me + 1), to(p.output().part(part), before));
      }
    }
  }
};

template <int Fault>
struct coll::all_reduce_policy<broken<Fault>> {
  static constexpr std::string_view name = "broken";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = Fault == 5}; }

  COLL_POLICY static void run(primitives auto& p) {
    const region in = p.input(), out = p.output();
    if (p.rank() == 0) {
      if (Fault == 4) p.send(1, in);
      return p.recv(1, out);
    }
    if (Fault == 0) p.send(2, in);
    if (Fault == 1) p.fold(from(out), to(in));
    if (Fault == 2) p.fold(from(in.part(0), in), to(out));
    if (Fault == 3) p.send(0, in.parts(0, 3));
    if (Fault == 4) p.fold(from(0, 0), to(out));
    if (Fault == 5) p.send(0, in);
    if (Fault == 6) p.send(0, in.part(0));
  }
};

namespace {

template <class Algo>
void check_sum(coll::communicator& comm, std::size_t count) {
  std::vector<std::size_t> values(count);
  const auto ranks = static_cast<std::size_t>(comm.size());
  for (std::size_t i = 0; i < count; ++i) values[i] = i + static_cast<std::size_t>(comm.rank());
  coll::all_reduce(comm.with(Algo{}), values);
  for (std::size_t i = 0; i < count; ++i) {
    test::expect(values[i] == i * ranks + ranks * (ranks - 1) / 2);
  }
}

template <int Fault>
test::outcome run_broken() {
  return test::run_job({}, 2, [](auto& comm) { check_sum<broken<Fault>>(comm, 100'000); }).front();
}

}  // namespace

TEST_CASE("a link holds two messages of any length, whatever it carried before", "[policy]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 2, [](coll::communicator& comm) {
      for (const std::size_t count : {0U, 3U, 1000U, 300'000U}) {
        check_sum<chain>(comm, count);
        check_sum<eager>(comm, count);
      }
    }));
  }
}

TEST_CASE("a user's policy runs like a built-in one", "[policy]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 8, [](coll::communicator& comm) {
      for (const std::size_t count : {0U, 5U, 100'003U}) check_sum<chain>(comm, count);
      test::expect(coll::all_reduce(comm.with(chain{}), 1.0 * comm.rank(), coll::avg{}) == 3.5);
    }));
  }
}

TEST_CASE("a policy that misuses a verb gets an error that says how", "[policy]") {
  const std::vector<std::pair<test::outcome, const char*>> refusals{
      {run_broken<0>(), "not one of its peers"}, {run_broken<1>(), "writes to the input"},
      {run_broken<2>(), "different lengths"},    {run_broken<3>(), "do not exist"},
      {run_broken<4>(), "one rank twice"},       {run_broken<5>(), "sends_single_parts"}};
  for (const auto& [ended, reason] : refusals) {
    INFO(ended.message);
    CHECK(ended.code == coll::errc::invalid_argument);
    CHECK(ended.says(reason));
  }
  test::require_error(run_broken<6>(), coll::errc::mismatch, {1});
}

TEST_CASE("a shared-memory queue keeps order, and room for four, under any traffic", "[policy]") {
  using coll::detail::shm_queue;
  const coll::detail::aligned_buffer memory(shm_queue::shared_bytes);
  std::fill_n(memory.data(), memory.size(), std::byte{});
  struct end {
    shm_queue queue;
    std::size_t sent = 0;
    std::size_t received = 0;
  };
  std::vector<end> ends{{{{memory.data(), memory.size()}, true}},
                        {{{memory.data(), memory.size()}, false}}};
  const auto length = [](std::size_t serial) -> std::size_t {
    constexpr std::size_t overflow = shm_queue::overflow_bytes;
    constexpr std::size_t spells[]{8,   overflow + 1, overflow, overflow + 1,
                                   100, overflow + 1, 33,       64};
    return spells[serial % 7 == 0 ? serial % 8 : serial / 64 % 8];
  };
  const auto stamp = [](std::size_t side, std::size_t serial) {
    return static_cast<std::byte>(2 * serial + side);
  };

  std::mt19937_64 random(test::seed());
  std::size_t faults = 0;
  std::uint64_t moods = 0;  // How keen each end is to send and to receive; it changes in spells.
  for (int turn = 0; turn < 300'000; ++turn) {
    if (turn % 50 == 0) moods = random();
    const std::size_t side = random() % 2;
    end& me = ends[side];
    const auto keen = [&](std::size_t act) {
      return random() % 4 < (moods >> (8 * side + act)) % 5;
    };
    const bool receives = keen(0) && me.queue.has_message();
    if (receives) {
      const std::size_t bytes = length(me.received);
      const std::byte* const data = me.queue.take(me.received, bytes);
      faults +=
          data == nullptr || data[0] != stamp(1 - side, me.received) || data[bytes - 1] != data[0];
    }
    const bool sends = keen(4) && me.queue.has_room(length(me.sent));
    faults += !me.queue.has_room(1000) && me.sent - ends[1 - side].received < 4;
    if (sends)
      std::fill_n(me.queue.reserve(length(me.sent)), length(me.sent), stamp(side, me.sent));
    if (receives) {
      me.queue.release();
      ++me.received;
    }
    if (sends) {
      me.queue.post(me.sent, length(me.sent));
      ++me.sent;
    }
  }
  CHECK(faults == 0);
  CHECK(std::min(ends[0].received, ends[1].received) > 10'000);
}
