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

}  // namespace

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
      {R"({"version": 2, "rules": [], "new": 1})", "reads up to version 1"},
      {R"({"version": 1})", R"("rules" must be an array)"},
      {std::string("\xFF\xFE{\0", 4), "UTF-16"},
      {table_of("{},"), "line 3"},
      {table_of("7"), "rule 2: it must be an object"},
      {table_of(R"({"collective": "allreduce"})"),
       R"(line 3, rule 2: "collective" is "allreduce")"},
      {table_of(R"({"collective": "gather", "algorithm": "ring"})"), "direct, tree for gather"},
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
