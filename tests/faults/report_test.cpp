#include <algorithm>
#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <detail/diagnosis/history_json.hpp>
#include <detail/diagnosis/root_cause.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using coll::errc;
using test::expect;

namespace {

/// 1,000 ranks that have made 40 calls. From call 30 on, `variant(rank)` tells their histories
/// apart.
coll::detail::fault_evidence<> thousand_histories(std::uint64_t (*variant)(int)) {
  coll::detail::fault_evidence<> known;
  for (int rank = 0; rank < 1000; ++rank) {
    known.ranks[rank] = rank;
    known.processes.push_back("host node" + std::to_string(rank / 8) + ", pid 7");
    known.histories[rank].name = "world";
    for (std::uint64_t number = 9; number <= 40; ++number) {
      const std::uint64_t own = number < 30 ? 0 : variant(rank);
      known.histories[rank].calls.push_back(
          {number, number + 100 * own, "f(" + std::to_string(own) + ")", "a\"\xff.cpp:1"});
    }
  }
  return known;
}

}  // namespace

TEST_CASE("a root two calls ahead is shown at the first call that differed", "[report]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 4, [](coll::communicator& comm) {
    std::vector<float> own(513), all(4 * own.size());
    coll::barrier(comm);
    try {
      for (int call = 0; call < 3 && comm.rank() == 0; ++call) coll::broadcast(comm, own[0], 0);
      coll::all_gather(comm, own, all);
    } catch (const coll::error& thrown) {
      const auto groups = nlohmann::json::parse(thrown.history());
      expect(groups.size() == 2 && groups[0]["ranks"].dump() == "[0]", thrown.history());
      expect(groups[1]["ranks"].dump() == "[1,2,3]" && groups[1]["calls"].size() == 2);
      const auto& odd = groups[0]["calls"][1];
      expect(odd["number"] == 2 && odd["call"].get<std::string>().starts_with("broadcast<"));
      expect(odd["location"].get<std::string>().starts_with("report_test.cpp:"));
      throw;
    }
  });
  for (const test::outcome& each : ended) {
    test::require_error(each, errc::mismatch, {0});
    INFO(each.message);
    CHECK(each.says("call #2"));
    CHECK(each.says("at fault: rank 0 (host "));
  }
}

TEST_CASE("the rank that aborts has the histories too, even if it is alone", "[report]") {
  const test::driven_clock clock;
  for (const int ranks : {1, 3}) {
    test::require_success(test::run_job({}, ranks, [](coll::communicator& comm) {
      coll::barrier(comm);
      if (comm.rank() == 0) comm.abort("why");
      try {
        for (;;) coll::barrier(comm);
      } catch (const coll::error& thrown) {
        int listed = 0;
        for (const auto& group : nlohmann::json::parse(thrown.history())) {
          listed += static_cast<int>(group["ranks"].size());
        }
        expect(listed == comm.size(), thrown.history());
      }
    }));
  }
}

TEST_CASE("ranks that agree are shown with each of their source lines", "[report]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() == 0) coll::barrier(comm);
    if (comm.rank() == 1) coll::barrier(comm);
    comm.close();
  });
  test::require_error(ended[0], errc::mismatch, {2});
  INFO(ended[0].message);
  CHECK(ended[0].says("\n  rank 0  barrier"));
  CHECK(ended[0].says("\n  rank 1  barrier"));
}

TEST_CASE("a report stays short at 1,000 ranks, however they differ", "[report]") {
  for (const auto& [variant, culprits] :
       std::initializer_list<std::pair<std::uint64_t (*)(int), std::size_t>>{
           {[](int rank) -> std::uint64_t { return rank == 617; }, 1},
           {[](int rank) -> std::uint64_t { return rank % 2 == 1; }, 500},
           {[](int rank) { return static_cast<std::uint64_t>(rank); }, 999}}) {
    const coll::detail::fault_evidence<> known = thousand_histories(variant);
    const auto found =
        coll::detail::root_cause<>(known, nullptr).decide().value_or(coll::detail::diagnosis{});
    INFO(found.text);
    CHECK(found.ranks.size() == culprits);
    CHECK(found.text.size() < 1200);
    CHECK(found.text.find("call #30") != std::string::npos);
    CHECK((found.text.find("rank 617 (host node77, pid 7)") != std::string::npos) ==
          (culprits == 1));
    const std::string history = write_history(known.histories, found.ranks);
    CHECK(history.size() < 256 * 1024);
    CHECK(nlohmann::json::parse(history).size() == (culprits == 999 ? 1000 : 2));
  }
}

TEST_CASE("ranks too far ahead to remember the call still count towards the majority", "[report]") {
  coll::detail::fault_evidence<> known =
      thousand_histories([](int rank) -> std::uint64_t { return rank < 3; });
  for (auto& [rank, told] : known.histories) {
    if (rank > 3) told.calls.erase(told.calls.begin(), told.calls.end() - 5);
  }
  CHECK(diagnose_mismatch(known, 30).ranks == std::vector{0, 1, 2});
}

TEST_CASE("calls that differ in both root and count have different signatures", "[report]") {
  constexpr coll::detail::call_kind kind = coll::detail::hashed({.collective = "broadcast"});
  std::set<std::uint64_t> hashes;
  for (std::size_t count = 0; count < 64; ++count) {
    for (int root = 0; root < 64; ++root) {
      for (std::uint64_t digest = 0; digest < 4; ++digest)
        hashes.insert(coll::detail::call{&kind, count, digest, root}.hash());
    }
  }
  CHECK(hashes.size() == 64 * 64 * 4);
}

TEST_CASE("of several lost ranks, those with the most evidence against them are blamed",
          "[report]") {
  using coll::detail::exit_kind;
  coll::detail::fault_evidence<> known;
  for (int rank = 0; rank < 4; ++rank) {
    known.ranks[rank] = rank;
    known.processes.emplace_back("host node, pid 7");
  }
  const coll::detail::fault_report cause{
      .code = errc::peer_lost, .suspect = 3, .call = 1, .text = "coll: a link closed"};
  const auto decide = [&] {
    return coll::detail::root_cause<>(known, &cause).decide().value_or(coll::detail::diagnosis{});
  };
  known.departed[1] = exit_kind::died;
  known.departed[3] = exit_kind::vanished;
  CHECK(decide().ranks == std::vector{1});
  CHECK(decide().text.find("rank 3 (host node, pid 7) is gone too") != std::string::npos);

  known.earlier_errors[1] = {.origin = {}, .is_fresh = true, .text = "an error elsewhere"};
  CHECK(decide().ranks == std::vector{3});
  CHECK(decide().text.find("rank 1 stopped after this error") != std::string::npos);
  CHECK(decide().text.find("rank 1 (host node, pid 7) is gone too") != std::string::npos);

  // The suspect has not been seen to go, but it was told of rank 2's death and does not answer.
  known.departed.clear();
  known.departed[2] = exit_kind::vanished;
  known.earlier_errors.clear();
  known.earlier_errors[3] = {.origin = {2}, .is_fresh = true, .text = "lost rank 2"};
  CHECK(decide().ranks == std::vector{2});
  known.earlier_errors[3].is_fresh = false;
  CHECK(decide().ranks == std::vector{3});
}
