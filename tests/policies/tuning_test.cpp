#include <algorithm>
#include <cstddef>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <detail/config/tuning_file.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/scratch_file.hpp"
#include "../support/telltale_sum.hpp"

using coll::errc;
using test::expect;
using test::telltale_sum;

namespace {

constexpr const char* three_rules = R"({
  "version": 1,
  "rules": [
    {"collective": "all_reduce", "ranks": 9, "algorithm": "direct"},
    {"collective": "all_reduce", "ranks": 4, "hosts": 1, "up_to": 65536, "algorithm": "ring"},
    {"collective": "all_reduce", "algorithm": "butterfly"}
  ]
})";

std::string table_of(const std::string& rule) {
  return "{\"version\": 1, \"rules\": [\n{\"collective\": \"barrier\", \"algorithm\": "
         "\"direct\"},\n" +
         rule + "]}";
}

std::string network_of(const std::string& prices) {
  return R"({"version": 2, "model": {"network": {)" + prices + "}}}";
}

struct backwards {};
struct priced {};

}  // namespace

/// A chain from the last rank down, and back.
template <>
struct coll::all_reduce_policy<backwards> {
  static constexpr std::string_view name = "Back \"wards\"";
  static constexpr bool keeps_rank_order = false;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const peers above{me + 1, std::min(me + 2, p.size())}, below{std::max(me - 1, 0), me};
    p.fold(from(above, p.input()), to(p.output(), below));
    delegate<broadcast_policy<direct>>(p, p.output(), p.output());
  }
};

/// The same, which claims to be free for short buffers and very slow for long ones.
template <>
struct coll::all_reduce_policy<priced> : all_reduce_policy<backwards> {
  static constexpr std::string_view name = "priced";
  static constexpr cost cost_for(const call_shape& shape) {
    return {.within = {.steps = shape.bytes <= 4000 ? 0U : 1000U}};
  }
};

TEST_CASE("the first rule that fits a call picks its algorithm", "[tuning]") {
  const test::scratch_file table(three_rules);
  const auto body = [](coll::communicator& comm) {
    constexpr std::size_t most = 65536 / sizeof(float);
    for (int repeat = 0; repeat < 2; ++repeat) {
      expect(telltale_sum<coll::automatic>(comm, most) == telltale_sum<coll::ring>(comm, most));
      expect(telltale_sum<coll::automatic>(comm, most + 1) ==
             telltale_sum<coll::butterfly>(comm, most + 1));
    }
    expect(telltale_sum<coll::ring>(comm, most) != telltale_sum<coll::direct>(comm, most));
    expect(telltale_sum<coll::ring>(comm, most) != telltale_sum<coll::butterfly>(comm, most));
    expect(telltale_sum<coll::direct>(comm, most) != telltale_sum<coll::butterfly>(comm, most));
  };
  test::require_success(test::run_job({}, 4, body, {.tuning = table.path()}));
}

TEST_CASE("a table takes away neither the rank order nor rounding once", "[tuning]") {
  const test::scratch_file table(table_of(R"({"collective": "all_reduce", "algorithm": "ring"})"));
  const auto body = [](coll::communicator& comm) {
    std::vector<int> firsts(1000, comm.rank() + 1);
    coll::all_reduce(comm, firsts, [](int left, int /*right*/) { return left; });
    expect(firsts == std::vector<int>(1000, 1));
    // One at a time, the ones would each be rounded away.
    std::vector<coll::float16> halves(1000, coll::float16(comm.rank() == 0 ? 2048.0F : 1.0F));
    coll::all_reduce(comm, halves);
    for (const coll::float16 each : halves) expect(static_cast<float>(each) == 2052);
  };
  test::require_success(test::run_job({}, 5, body, {.tuning = table.path()}));
}

TEST_CASE("a table edited by hand means the same", "[tuning]") {
  const std::string edited =
      "\xEF\xBB\xBF// for the small queue\r\n{\r\n\t\"comment\": \"by hand\", \"rules\": [\r\n"
      R"({"algorithm": "Direct", "collective": "ALL_REDUCE", "ranks": "9"}, /* rare */)"
      R"({"collective": " all_reduce", "ranks": 4.0, "hosts": 1, "up_to": "64KiB",)"
      R"( "algorithm": "ring", "comment": "measured"},)"
      R"({"collective": "all_reduce", "algorithm": "butterfly"}], "version": 1})"
      "\r\n\r\n";
  using coll::detail::tuning_reader;
  CHECK(tuning_reader<>(edited).read().label() == tuning_reader<>(three_rules).read().label());
  for (const char* size : {R"("64 KiB")", R"("64k")", R"("64KB")", R"("0.0625M")", "65536.0"}) {
    const std::string rule = R"({"collective": "reduce", "algorithm": "tree", "up_to": )";
    CHECK(tuning_reader<>(table_of(rule + size + "}")).read().rules.at(1).up_to == 65536);
  }
}

TEST_CASE("a wrong table is refused with the place and the cause", "[tuning]") {
  const std::string reduce = R"({"collective": "reduce", "algorithm": "tree", )";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "line 1"},
      {"[]", "must be an object"},
      {R"({"rules": []})", R"(no "version")"},
      {R"({"version": 3, "rules": [], "new": 1})", "reads up to version 2"},
      {R"({"version": 1, "rules": [], "model": {}})", R"(need "version": 2)"},
      {R"({"version": 2, "model": {"disk": {}}})", R"("disk" is not one of)"},
      {network_of(R"("latency": 5)"), R"("model", "network": "latency" is 5, but must be a time)"},
      {network_of(R"("latency": "nan us")"), "with its unit"},
      {network_of(R"("latency": "2 s")"), "at most 1 s"},
      {network_of(R"("shared_bandwidth": "100gb/s")"), "says bytes or bits"},
      {network_of(R"("shared_bandwidth": "100G")"), "says bytes or bits"},
      {network_of(R"("rank_bandwidth": "0GB/s")"), "from 1 MB/s"},
      {R"({"version": 2, "own_algorithms": "torus", "rules": []})", "an array of names"},
      {table_of(R"({"collective": "all_reduce", "algorithm": "torus"})"),
       R"(that "own_algorithms" lists)"},
      {R"({"version": 1})", R"("rules" must be an array)"},
      {std::string("\xFF\xFE{\0", 4), "UTF-16"},
      {table_of("{},"), "line 3"},
      {table_of("7"), "rule 2: it must be an object"},
      {table_of(R"({"collective": "allreduce"})"),
       R"(line 3, rule 2: "collective" is "allreduce")"},
      {table_of(R"({"collective": "gather", "algorithm": "ring"})"), "direct; tree for gather"},
      {table_of(R"({"collective": "gather"})"), R"("algorithm" is missing)"},
      {table_of(reduce + R"("upto": 5})"), R"("upto" is not one of)"},
      {table_of(reduce + R"("up_to": "64 cubits"})"), "a size such as"},
      {table_of(reduce + R"("up_to": -1})"), "a size such as"},
      {table_of(reduce + R"("ranks": 2.5})"), R"("ranks" is 2.5)"},
      {table_of(reduce + R"("algorithm": "ring"})"), R"(line 3: "algorithm" is given twice)"}};
  for (const auto& [text, cause] : cases) {
    const test::scratch_file table(text);
    const test::outcome ended =
        test::attempt([&] { std::ignore = coll::connect({.tuning = table.path()}); });
    INFO(text << "\n" << ended.message);
    CHECK(ended.threw);
    CHECK(ended.says(table.path()));
    CHECK(ended.says(cause));
  }
  CHECK(test::attempt([] {
          std::ignore = coll::connect({.tuning = "/no/such/table"});
        }).says("No such file"));
}

TEST_CASE("ranks with different tables do not connect", "[tuning]") {
  const test::scratch_file table(three_rules);
  const test::reserved_port port;
  const test::outcomes ended = test::run_processes(3, [&](int rank) {
    std::ignore = coll::connect(
        {.rank = rank, .size = 3, .root = port.root(), .tuning = rank == 2 ? "" : table.path()});
  });
  for (const test::outcome& each : ended) {
    test::require_error(each, errc::bootstrap, {2});
    CHECK(each.says("COLL_TUNING"));
  }
}

TEST_CASE("automatic_with takes a user's algorithm where its cost is the lowest", "[tuning]") {
  const auto body = [](coll::communicator& comm) {
    using both = coll::automatic_with<backwards, priced>;
    expect(telltale_sum<both>(comm, 1000) == telltale_sum<priced>(comm, 1000));
    expect(telltale_sum<both>(comm, 1000) != telltale_sum<coll::automatic>(comm, 1000));
    expect(telltale_sum<both>(comm, 1001) == telltale_sum<coll::automatic>(comm, 1001));
    expect(telltale_sum<coll::automatic_with<backwards>>(comm, 1000) ==
           telltale_sum<coll::automatic>(comm, 1000));
    // It is passed over where it would lose the order, and in calls that it has no policy for.
    expect(coll::all_reduce(comm.with(both{}), comm.rank(), [](int left, int) { return left; }) ==
           0);
    expect(coll::all_gather(comm.with(both{}), comm.rank()) == std::vector{0, 1, 2, 3});
  };
  test::require_success(test::run_job({}, 4, body));
}

TEST_CASE("a table's rule for a user's algorithm fits the calls that list it", "[tuning]") {
  const test::scratch_file table(R"({"version": 2, "own_algorithms": ["back \"wards\""], "rules": [
    {"collective": "all_reduce", "up_to": 8000, "algorithm": "BACK \"wards\""},
    {"collective": "all_reduce", "algorithm": "ring"}]})");
  const auto body = [](coll::communicator& comm) {
    using listed = coll::automatic_with<backwards>;
    expect(telltale_sum<listed>(comm, 2000) == telltale_sum<backwards>(comm, 2000));
    expect(telltale_sum<listed>(comm, 2000) != telltale_sum<coll::ring>(comm, 2000));
    expect(telltale_sum<listed>(comm, 2001) == telltale_sum<coll::ring>(comm, 2001));
    expect(telltale_sum<coll::automatic>(comm, 2000) == telltale_sum<coll::ring>(comm, 2000));
  };
  test::require_success(test::run_job({}, 4, body, {.tuning = table.path()}));
}

TEST_CASE("ranks whose lists lead to different algorithms get a mismatch", "[tuning]") {
  const auto body = [](coll::communicator& comm) {
    comm.rank() == 2 ? telltale_sum<coll::automatic_with<priced>>(comm, 10)
                     : telltale_sum<coll::automatic>(comm, 10);
  };
  for (const test::outcome& each : test::run_job({}, 3, body))
    test::require_error(each, errc::mismatch, {2});
}

TEST_CASE("a table's model changes what automatic chooses", "[tuning]") {
  const auto chooses = []<class Algo>(Algo, const std::string& prices) {
    const test::scratch_file table(network_of(prices));
    const auto body = [](coll::communicator& comm) {
      expect(telltale_sum<coll::automatic>(comm, 60'000) == telltale_sum<Algo>(comm, 60'000));
      expect(telltale_sum<coll::direct>(comm, 60'000) !=
             telltale_sum<coll::circulant>(comm, 60'000));
    };
    test::require_success(
        test::run_job({test::ranks_as::threads, "tcp"}, 7, body, {.tuning = table.path()}));
  };
  chooses(coll::direct{}, R"("latency": "1ms", "overhead": "1us")");
  chooses(coll::circulant{}, R"("latency": "1us", "overhead": "1ms")");
}

TEST_CASE("a model's figures mean the same however they are typed", "[tuning]") {
  const auto network = [](const std::string& prices) {
    return coll::detail::tuning_reader<>(network_of(prices)).read().model.levels[0];
  };
  for (const std::string time : {"2.5us", "2.5 \xC2\xB5s", " 2500 NS", "0.0025ms", "2.5e-6s"})
    CHECK(network(R"("latency": ")" + time + "\"").latency == 2500);
  for (const std::string rate :
       {"12.5GB/s", "100Gbit/s", "100 Gb/s", "100Gbps", "100gbit", "12500 MB/s", "0.1Tbit/s"})
    CHECK(network(R"("shared_bandwidth": ")" + rate + "\"").shared_bandwidth == 12'500);
  CHECK(network(R"("rank_bandwidth": "1 GiB/s")").rank_bandwidth == 1074);
  CHECK(network(R"("latency": "1us")").overhead == coll::detail::cost_model{}.levels[0].overhead);
}
