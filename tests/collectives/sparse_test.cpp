#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/trickle.hpp"

namespace sparse_test {

using coll::errc;
using test::expect;
using blocks = std::vector<std::pair<int, std::vector<int>>>;

/// Some ranks send nothing, and some send twice to one rank, to themselves or to no_rank.
blocks blocks_of(int rank, int ranks, int round) {
  const std::size_t lengths[] = {0, 1, 300, 4097, 70'000};
  blocks made;
  for (int i = 0; i < (rank + round) % 4; ++i) {
    const int peer = (rank * round + i / 2 * 3 + round) % (ranks + 1) - 1;
    made.emplace_back(
        peer, std::vector<int>(lengths[(rank + round + i) % 5], 100 * round + 10 * rank + i));
  }
  return made;
}

TEST_CASE("the result of a sparse exchange can be sent back", "[sparse]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const int next = (comm.rank() + 1) % comm.size();
    const blocks asks{{next, {comm.rank(), 7}}};
    const auto back = coll::sparse_all_to_all(comm, coll::sparse_all_to_all(comm, asks));
    expect(back.size() == 1 && back[0].source == next && back[0].data == asks[0].second);
  }));
}

TEST_CASE("successive sparse exchanges each return their own blocks, by sender", "[sparse]") {
  for (const test::setting& how : test::all_settings()) {
    for (const int ranks : {1, 5}) {
      INFO(how.name());
      test::require_success(test::run_job(how, ranks, [ranks](coll::communicator& comm) {
        for (int round = 0; round < 15; ++round) {
          blocks expected;
          for (int source = 0; source < ranks; ++source) {
            for (const auto& [peer, data] : blocks_of(source, ranks, round)) {
              if (peer == comm.rank()) expected.emplace_back(source, data);
            }
          }
          blocks got;
          for (auto& [source, data] :
               coll::sparse_all_to_all(comm, blocks_of(comm.rank(), ranks, round)))
            got.emplace_back(source, std::move(data));
          expect(got == expected);
        }
        comm.close();
      }));
    }
  }
}

TEST_CASE("a sparse exchange and the program's own messages do not see each other", "[sparse]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int other = 1 - comm.rank();
    int stolen = 0;
    coll::request listening = coll::recv(comm.async(), stolen, coll::any_source, coll::any_tag);
    const std::array own{comm.rank()};
    const std::map<std::size_t, std::span<const int>> out{{static_cast<std::size_t>(other), own}};
    expect(coll::sparse_all_to_all(comm, out).at(0).data == std::vector{other});
    expect(listening.cancel());
    coll::barrier(comm);
    coll::send(comm, 77, other);
    expect(coll::sparse_all_to_all(comm, out).at(0).data == std::vector{other});
    expect(coll::recv(comm, stolen, coll::any_source, coll::any_tag).count == 1 && stolen == 77);
  }));
}

TEST_CASE("a sparse exchange is checked like the other collectives", "[sparse]") {
  for (int fault = 0; fault < 3; ++fault) {
    const test::outcomes ended = test::run_job({}, 3, [fault](coll::communicator& comm) {
      if (comm.rank() != 2) expect(coll::sparse_all_to_all(comm, blocks()).empty());
      if (comm.rank() == 2 && fault == 0)
        expect(coll::sparse_all_to_all(comm, std::map<int, std::vector<float>>()).empty());
      if (comm.rank() == 2 && fault == 1) coll::barrier(comm);
      if (comm.rank() == 2 && fault == 2)
        expect(coll::sparse_all_to_all(comm, blocks{{3, {1}}}).empty());
      comm.close();
    });
    for (const test::outcome& each : ended) {
      test::require_error(each, fault == 2 ? errc::invalid_argument : errc::mismatch, {2});
      CHECK(each.says("sparse_all_to_all<int32>() "));
      CHECK(each.says(" at sparse_test.cpp:"));
    }
  }
}

/// A user's transport that notes the peers to which this rank opens a link.
class noting : public test::trickle {
 public:
  static constexpr std::string_view name = "noting";
  static constexpr int ranks = 16;
  static inline std::mutex mutex;
  static inline std::array<std::set<int>, ranks> peers;

  explicit noting(coll::net::setup& job) : trickle(job), rank_(job.rank()) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    const std::lock_guard lock(mutex);
    peers.at(static_cast<std::size_t>(rank_)).insert(peer);
    return trickle::try_open(peer, channel);
  }

 private:
  int rank_;
};

TEST_CASE("receivers that do not know their senders open no link to the other ranks", "[sparse]") {
  for (const bool is_collective : {false, true}) {
    noting::peers = {};
    coll::run<noting>(noting::ranks, [is_collective](coll::communicator& comm) {
      const int to = (comm.rank() + 5) % noting::ranks;
      const int from = (comm.rank() + noting::ranks - 5) % noting::ranks;
      if (is_collective)
        return expect(coll::sparse_all_to_all(comm, blocks{{to, {1}}}).at(0).source == from);
      int value = 0;
      coll::send(comm, value, to);
      expect(coll::recv(comm, value, coll::any_source).source == from);
    });
    // Two partners, and the butterfly's: 1, 2 and 4 ranks away on each side, and 8.
    for (const std::set<int>& each : noting::peers) CHECK(each.size() == (is_collective ? 9 : 2));
  }
}

}  // namespace sparse_test
