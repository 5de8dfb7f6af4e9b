#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/planned_call.hpp"

namespace {

using test::expect;

struct call_in_flight {
  explicit call_in_flight(test::planned_call planned)
      : plan(std::move(planned)), memory(plan.before) {}

  test::planned_call plan;
  std::vector<std::byte> memory;
  coll::request request;
};

/// One rank's part in a random program. Every rank draws the same numbers from `shared_`.
class program {
 public:
  program(coll::communicator& world, std::uint64_t seed)
      : world_(world), shared_(seed), own_(seed + 1 + static_cast<std::uint64_t>(world.rank())) {}

  void run(int calls) {
    for (int call = 0; call < calls; ++call) {
      const std::uint64_t action = shared_() % 20;
      const std::uint64_t seed = shared_();
      const std::size_t level = shared_() % 3;
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it cannot match the two subscripts.
      coll::communicator& comm = level == 0 || !parts_[level - 1] ? world_ : *parts_[level - 1];
      if (action == 0) {
        split(comm, seed, shared_() % 2);
      } else if (action == 1) {
        use_value_forms(comm, seed);
      } else {
        make_call(comm, seed);
      }
      // Whether and when a rank waits is its own affair.
      if (own_() % 6 == 0) finish(own_() % (flying_.size() + 1));
    }
    finish(flying_.size());
    for (auto& part : parts_) {
      if (part) part->close();
    }
    world_.close();
  }

 private:
  void make_call(coll::communicator& comm, std::uint64_t seed) {
    const auto type = static_cast<test::call_type>(seed % test::call_types);
    call_in_flight& call =
        flying_.emplace_back(test::planned_call(seed, type, test::scramble(seed) % 840, comm.rank(),
                                                comm.size(), seed % 7 == 0 ? 600'000 : 40'000));
    if (own_() % 2 == 0) {
      call.request = test::issue(comm.async(), call.plan, call.memory.data());
      std::ranges::fill(call.plan.in.counts, 7);  // The call has its own copy.
      std::ranges::fill(call.plan.out.displacements, 7);
    } else {
      call.request =
          test::issue(comm.within(std::chrono::minutes(2)), call.plan, call.memory.data());
      call.plan.check(call.memory);
    }
  }

  void finish(std::size_t count) {
    for (; count > 0; --count) {
      const auto call = own_() % 2 == 0 ? flying_.begin() : std::prev(flying_.end());
      call->request.wait();
      call->plan.check(call->memory);
      flying_.erase(call);
    }
  }

  void split(coll::communicator& parent, std::uint64_t seed, std::size_t slot) {
    const auto color = [seed](int rank) {
      return static_cast<int>(test::scramble(seed + static_cast<std::uint64_t>(rank)) %
                              (1 + seed % 3)) -
             1;
    };
    const auto key = [seed](int rank) {
      return static_cast<int>(test::scramble(seed - static_cast<std::uint64_t>(rank)) % 3);
    };
    std::vector<int> members;
    for (int rank = 0; rank < parent.size(); ++rank) {
      if (color(rank) == color(parent.rank())) members.push_back(rank);
    }
    std::ranges::sort(members, {}, [&](int rank) { return std::pair(key(rank), rank); });
    coll::communicator part = parent.split(color(parent.rank()), key(parent.rank()));
    expect(coll::all_gather(part, parent.rank()) == members, "the members of a split");
    finish(flying_.size());
    parts_[slot] = std::move(part);
  }

  static void use_value_forms(coll::communicator& comm, std::uint64_t seed) {
    const auto me = static_cast<std::size_t>(comm.rank());
    const auto ranks = static_cast<std::size_t>(comm.size());
    const auto count = [seed](std::size_t from, std::size_t to) {
      return test::scramble(seed + 9 * from + to) % 4 * 300;
    };
    std::vector<std::size_t> sent, send_counts, received, gathered;
    for (std::size_t other = 0; other < ranks; ++other) {
      sent.insert(sent.end(), send_counts.emplace_back(count(me, other)), 10 * me + other);
      received.insert(received.end(), count(other, me), 10 * other + me);
      gathered.insert(gathered.end(), count(other, 0), 10 * other);
    }
    const auto swapped = coll::all_to_all_v(comm, sent, send_counts);
    const auto [data, counts] = coll::all_gather_v(comm, std::span(sent).first(count(me, 0)));
    expect(swapped.data == received && data == gathered);
    for (std::size_t other = 0; other < ranks; ++other) {
      expect(swapped.counts.at(other) == count(other, me) && counts.at(other) == count(other, 0));
    }
    expect(coll::exclusive_scan(comm, me, seed) == seed + me * (me - 1) / 2);
  }

  coll::communicator& world_;
  std::mt19937_64 shared_;
  std::mt19937_64 own_;
  std::optional<coll::communicator> parts_[2];
  std::list<call_in_flight> flying_;
};

}  // namespace

TEST_CASE("random programs of every call give what a serial model does", "[sequence]") {
  std::mt19937_64 random(test::seed());
  for (const test::setting& how : test::all_settings()) {
    for (int ranks = 1; ranks <= 8; ++ranks) {
      const std::uint64_t seed = random();
      INFO(how.name() << ", " << ranks << " ranks");
      test::require_success(test::run_job(
          how, ranks, [seed](coll::communicator& comm) { program(comm, seed).run(150); }));
    }
  }
}

TEST_CASE("every algorithm of every collective is right where hosts interleave", "[sequence]") {
  // 13 ranks are enough for `automatic` to leave `direct`.
  for (const int ranks : {7, 13}) {
    test::require_success(
        test::run_job({test::ranks_as::processes, "mixed"}, ranks, [](coll::communicator& comm) {
          std::mt19937_64 random(test::seed());
          for (std::size_t index = 0; index < 2 * test::most_algorithms * test::call_types;
               ++index) {
            const test::planned_call call(
                random(), static_cast<test::call_type>(index % test::call_types),
                index / test::call_types, comm.rank(), comm.size(), 300'000);
            std::vector<std::byte> memory = call.before;
            test::issue(comm.within(std::chrono::minutes(2)), call, memory.data()).wait();
            call.check(memory);
          }
        }));
  }
}

TEST_CASE("a repeated v call follows its counts when they change and their sums do not",
          "[sequence]") {
  const auto job = [](coll::communicator& comm) {
    const auto rank = static_cast<std::size_t>(comm.rank());
    for (std::size_t turn = 0; turn < 12; ++turn) {
      // Each layout comes twice in a row. The ranks' blocks have 0, 1 and 2 elements in some order.
      const auto length = [&](std::size_t from, std::size_t to) {
        return (from + to + turn / 2) % 3;
      };
      const auto value = [&](std::size_t from, std::size_t to) {
        return 100 * turn + 10 * from + to;
      };
      std::vector<std::size_t> counts, in, wanted, gathered_counts, wanted_by_all;
      for (std::size_t peer = 0; peer < 3; ++peer) {
        counts.push_back(length(rank, peer));
        in.insert(in.end(), counts.back(), value(rank, peer));
        wanted.insert(wanted.end(), counts.back(), value(peer, rank));
        gathered_counts.push_back(length(peer, 0));
        wanted_by_all.insert(wanted_by_all.end(), length(peer, 0), value(peer, 0));
      }
      std::vector<std::size_t> out(3), own(length(rank, 0), value(rank, 0));
      coll::all_to_all_v(comm, in, counts, out, counts);
      expect(out == wanted);
      coll::all_gather_v(comm, own, out, gathered_counts);
      expect(out == wanted_by_all);
    }
  };
  for (const test::setting& how : test::settings())
    test::require_success(test::run_job(how, 3, job));
}

TEST_CASE("a repeated all_to_all_v meets a peer whose counts have changed", "[sequence]") {
  // Rank 0 repeats one call. Rank 1 changes the block that it keeps, and at last one that it sends.
  const auto job = [](coll::communicator& comm) {
    const auto exchange = [&](std::size_t other, std::size_t own) {
      const std::vector<std::size_t> counts{comm.rank() == 0 ? 2 : other,
                                            comm.rank() == 0 ? 2 : own};
      std::vector<int> in(counts[0] + counts[1]), out(in.size());
      coll::all_to_all_v(comm, in, counts, out, counts);
    };
    for (const std::size_t own : {2U, 2U, 5U, 100'000U}) exchange(2, own);
    expect(test::attempt([&] { exchange(3, 2); }).code == coll::errc::mismatch);
  };
  for (const test::setting& how : test::settings())
    test::require_success(test::run_job(how, 2, job));
}

TEST_CASE("a short call that is repeated uses each call's own data, in rank order", "[sequence]") {
  const auto job = [](coll::communicator& comm) {
    const auto rank = static_cast<std::size_t>(comm.rank());
    const auto ranks = static_cast<std::size_t>(comm.size());
    // Associative, and not commutative.
    const auto append = [](std::size_t left, std::size_t right) {
      return (left << std::bit_width(right)) | right;
    };
    for (const std::size_t block : {0U, 1U, 2U, 3U, 4U, 5U, 300U}) {
      for (std::size_t turn = 0; turn < 4; ++turn) {
        const auto value = [&](std::size_t of, std::size_t at) {
          return 1 + (7 * turn + 31 * of + at) % 1000;
        };
        std::vector<std::size_t> in, reduced, gathered;
        for (std::size_t at = 0; at < ranks * block; ++at) {
          in.push_back(value(rank, at));
          gathered.push_back(value(at / block, at % block));
          reduced.push_back(value(0, at));
          for (std::size_t of = 1; of < ranks; ++of)
            reduced.back() = append(reduced.back(), value(of, at));
        }
        std::vector<std::size_t> out(in.size()), part(block);
        coll::all_gather(comm, std::span(in).first(block), out);
        expect(out == gathered);
        coll::reduce_scatter(comm, in, part, append);
        expect(std::ranges::equal(part, std::span(reduced).subspan(rank * block, block)));
        turn % 2 == 0 ? coll::all_reduce(comm, in, out, append)
                      : coll::all_reduce(comm, out = in, append);
        expect(out == reduced);
      }
    }
  };
  for (const test::setting& how : test::all_settings()) {
    for (const int ranks : {2, 3}) test::require_success(test::run_job(how, ranks, job));
  }
}

TEST_CASE("a long run of one-way calls is right while the sender is ahead", "[sequence]") {
  const auto job = [](coll::communicator& comm) {
    for (std::size_t turn = 0; turn < 150; ++turn) {
      if (comm.rank() == 1 && turn % 30 == 5) test::pause(std::chrono::milliseconds(2));
      std::vector<std::size_t> data(turn < 50    ? 1
                                    : turn < 100 ? 32
                                                 : 40,
                                    comm.rank() == 0 ? turn : 0);
      coll::broadcast(comm, data, 0);
      expect(std::ranges::count(data, turn) == std::ssize(data));
    }
  };
  for (const test::setting& how : test::all_settings()) {
    for (const int ranks : {2, 3}) test::require_success(test::run_job(how, ranks, job));
  }
}

TEST_CASE("a tiny reduction is right when a rank is late, or one-way calls came before it",
          "[sequence]") {
  const auto job = [](coll::communicator& comm) {
    for (int turn = 0; turn < 120; ++turn) {
      std::vector<int> data(turn % 3 == 0 ? 500 : 1, comm.rank() == 0 ? turn : -1);
      for (int left = turn % 30; left > 0; --left) {
        coll::broadcast(comm, data, 0);
        expect(data.back() == turn);
      }
      if (turn % 7 == comm.rank()) test::pause(std::chrono::milliseconds(1));
      for (int again = 0; again < 3; ++again)
        expect(coll::all_reduce(comm, turn * comm.rank() + again) == turn + 2 * again);
    }
  };
  for (const test::setting& how : test::settings())
    test::require_success(test::run_job(how, 2, job));
}

TEST_CASE("two ranks that each repeat a reduction of their own get a mismatch", "[sequence]") {
  const auto job = [](coll::communicator& comm) {
    for (int turn = 0; turn < 2; ++turn) {
      expect(coll::all_reduce(comm, 3) == 6);
      expect(coll::all_reduce(comm, 3, coll::max{}) == 3);
    }
    const test::outcome last = test::attempt([&] {
      expect((comm.rank() == 0 ? coll::all_reduce(comm, 3)
                               : coll::all_reduce(comm, 3, coll::max{})) < 0);
    });
    expect(last.code == coll::errc::mismatch, last.message);
  };
  for (const test::setting& how : test::settings())
    test::require_success(test::run_job(how, 2, job));
}
