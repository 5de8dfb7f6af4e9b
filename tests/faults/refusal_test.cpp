#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

using ints = std::span<int>;

struct mistake {
  const char* words;
  void (*make)(coll::communicator& comm, ints all);
};

#define MISTAKE(words, ...)                                          \
  mistake {                                                          \
    words, [](coll::communicator& comm, [[maybe_unused]] ints all) { \
      static_cast<void>(__VA_ARGS__);                                \
    }                                                                \
  }

void require_on_all(const test::outcomes& ended, errc code, const std::vector<int>& culprits,
                    const std::string& words,
                    test::window promise = test::promised::after_fault()) {
  for (const test::outcome& each : ended) {
    test::require_error(each, code, culprits, promise);
    INFO(each.message);
    CHECK(each.says(words));
  }
}

}  // namespace

TEST_CASE("a bad argument writes nothing, and every rank is told whose it was", "[refusal]") {
  const test::driven_clock clock;
  constexpr std::size_t huge = SIZE_MAX;
  for (const mistake& each : {
           MISTAKE("root 3; the ranks are 0 to 2", coll::broadcast(comm, all, 3)),
           MISTAKE("root -1", coll::gather(comm, 0, -1)),
           MISTAKE("the same size", coll::reduce(comm, all.first(2), all.last(3), 1)),
           MISTAKE("partly overlap", coll::inclusive_scan(comm, all.first(4), all.subspan(1, 4))),
           MISTAKE("it must hold 2 for each of 3",
                   coll::all_gather(comm, all.first(2), all.last(5))),
           MISTAKE("this rank's block", coll::all_gather(comm, all.first(2), all.first(6))),
           MISTAKE("this rank's block",
                   coll::reduce_scatter(comm, all.first(6), all.subspan(3, 2))),
           MISTAKE("an input of 7 elements", coll::scatter(comm, all.first(7), all.last(2), 1)),
           MISTAKE("does not divide among 3", coll::all_to_all(comm, all.first(4), all.last(4))),
           MISTAKE("partly overlap", coll::all_to_all(comm, all.first(3), all.subspan(1, 3))),
           MISTAKE("a null buffer",
                   coll::gather(comm, ints(static_cast<int*>(nullptr), 1), all, 0)),
           MISTAKE("2 counts for its output",
                   coll::all_gather_v(comm, all.first(1), all.last(2), {1, 1})),
           MISTAKE("counts that add up to 3",
                   coll::gather_v(comm, all.first(1), all.last(4), {1, 1, 1}, 1)),
           MISTAKE("too few for rank 1's block",
                   coll::scatter_v(comm, all.first(3), {2, huge, 2}, all.last(1), 1)),
           MISTAKE("too few for rank 2's block",
                   coll::all_gather_v(comm, all.first(1), all.last(3), {1, 1, 1}, {0, 1, huge})),
           MISTAKE("1 displacements",
                   coll::all_gather_v(comm, all.first(1), all.last(3), {1, 1, 1}, {0})),
           MISTAKE("blocks of its output overlap",
                   coll::all_gather_v(comm, all.first(1), all.last(4), {2, 1, 1}, {0, 1, 3})),
           MISTAKE("own block 1 elements in the input and 2",
                   coll::reduce_scatter_v(comm, all.first(3), {1, 1, 1}, all.last(2))),
           MISTAKE("partly overlap",
                   coll::all_to_all_v(comm, all.first(3), {2, 1, 0}, all.first(3), {0, 1, 2})),
           MISTAKE("2 counts", coll::all_to_all_v(comm, all.first(2), {1, 1})),
           MISTAKE("add up to that", coll::all_to_all_v(comm, all.first(2), {huge, 3, 0})),
           MISTAKE("passed peer 3", coll::send(comm, 0, 3)),
           MISTAKE("passed peer -2", coll::recv(comm.async(), all, -2)),
           MISTAKE("must be apart", coll::send_recv(comm, all, 0, all, 0)),
           MISTAKE("root 9", coll::broadcast(comm.async(), all, 9).wait()),
       }) {
    INFO(each.words);
    const test::outcomes ended = test::run_job({}, 3, [&](coll::communicator& comm) {
      std::vector<int> memory(20, 7);
      if (comm.rank() != 1) return coll::recv(comm, memory, 1);
      expect(test::attempt([&] { each.make(comm, memory); }).threw);
      expect(memory == std::vector<int>(20, 7));
      coll::barrier(comm);
    });
    require_on_all(ended, errc::invalid_argument, {1}, each.words, test::promised::after_exit());
  }
}

TEST_CASE("a call that differs in any way is a mismatch by close() at the latest", "[refusal]") {
  const test::driven_clock clock;
  struct disagreement {
    mistake usual;
    mistake odd;
  };
  for (const disagreement& each : std::initializer_list<disagreement>{
           {MISTAKE("all_gather<", coll::all_gather(comm, all.first(2), all.last(8))),
            MISTAKE("broadcast<", coll::broadcast(comm, all, 2))},
           {MISTAKE("root=0", coll::broadcast(comm, all, 0)),
            MISTAKE("root=2", coll::broadcast(comm, all, 2))},
           {MISTAKE("root=2", coll::broadcast(comm, all, 2)),
            MISTAKE("root=0", coll::broadcast(comm, all, 0))},
           {MISTAKE("count=20", coll::broadcast(comm, all, 0)),
            MISTAKE("count=19", coll::broadcast(comm, all.first(19), 0))},
           {MISTAKE("int32", coll::gather(comm, 1, 2)),
            MISTAKE("float32", coll::gather(comm, 1.0F, 2))},
           {MISTAKE("sum", coll::inclusive_scan(comm, 1)),
            MISTAKE("max", coll::inclusive_scan(comm, 1, coll::max{}))},
           {MISTAKE("barrier<automatic>()", coll::barrier(comm)),
            MISTAKE("barrier<tree>()", coll::barrier<coll::tree>(comm))},
           {MISTAKE("counts=#", coll::all_gather_v(comm, all.first(1), all.last(4), {1, 1, 1, 1})),
            MISTAKE("count=4", coll::all_gather_v(comm, all.first(1), all.last(4), {2, 0, 1, 1}))},
           {MISTAKE("split()", comm.split(0)), MISTAKE("split_by_host()", comm.split_by_host())},
       }) {
    for (const char* transport : {"shm", "tcp"}) {
      INFO(each.odd.words << " over " << transport);
      const test::outcomes ended =
          test::run_job({.transport = transport}, 4, [&](coll::communicator& comm) {
            std::vector<int> memory(20);
            (comm.rank() == 2 ? each.odd : each.usual).make(comm, memory);
            comm.close();
          });
      require_on_all(ended, errc::mismatch, {2}, each.odd.words);
      require_on_all(ended, errc::mismatch, {2}, each.usual.words);
    }
  }
}

TEST_CASE("counts that do not pair up name the pair, even where whole messages agree",
          "[refusal]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    for (const std::size_t expected :
         {std::size_t{0}, std::size_t{1} << 18, std::size_t{1} << 20}) {
      const test::outcomes ended = test::run_job(how, 3, [expected](coll::communicator& comm) {
        const std::size_t sent = comm.rank() == 2 ? std::size_t{1} << 19 : 0;
        const std::size_t kept = comm.rank() == 0 ? expected : 0;
        std::vector<char> in(sent), out(kept);
        coll::all_to_all_v(comm, in, {sent, 0, 0}, out, {0, 0, kept});
        expect(comm.rank() != 0, "the receiver returned");
        comm.close();
      });
      require_on_all(ended, errc::mismatch, {0, 2},
                     "expected " + std::to_string(expected) + " bytes, but rank 2 sent 524288");
    }
  }
}

TEST_CASE("a root that runs ahead still has the call that differed in its history", "[refusal]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({.transport = "tcp"}, 3, [](coll::communicator& comm) {
    if (comm.rank() != 0) test::pause(300ms);
    for (int call = 1; call < 1000; ++call) {
      std::vector<int> data(call == 2 && comm.rank() == 0 ? 2 : 1);
      coll::broadcast(comm, data, 0);
    }
  });
  require_on_all(ended, errc::mismatch, {0}, "call #2 of");
}
