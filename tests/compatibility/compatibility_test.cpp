#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/scratch_file.hpp"
#include "../support/telltale_sum.hpp"

TEST_CASE("a version 1 tuning table picks the algorithms that it did", "[compatibility]") {
  const auto body = [](coll::communicator& comm) {
    using test::telltale_sum;
    const auto chooses = [&]<class Algo>(Algo /*algorithm*/, std::size_t count) {
      return telltale_sum<coll::automatic>(comm, count) == telltale_sum<Algo>(comm, count);
    };
    constexpr std::size_t first = 65536 / sizeof(float);
    constexpr std::size_t second = (std::size_t{3} << 19) / sizeof(float);
    test::expect(chooses(coll::ring{}, first) && !chooses(coll::butterfly{}, first));
    test::expect(chooses(coll::butterfly{}, first + 1) && !chooses(coll::ring{}, first + 1));
    test::expect(chooses(coll::butterfly{}, second) && !chooses(coll::direct{}, second));
    test::expect(chooses(coll::direct{}, second + 1) && !chooses(coll::butterfly{}, second + 1));
  };
  const auto table = std::filesystem::path(__FILE__).replace_filename("0.1/tuning.json");
  test::require_success(test::run_job({}, 4, body, {.tuning = table.string()}));
}

TEST_CASE("a version 1 table's \"hierarchical\" is the algorithm that it was", "[compatibility]") {
  const test::scratch_file table(
      R"({"version": 1, "rules": [{"collective": "all_reduce", "algorithm": "hierarchical"}]})");
  const auto body = [](coll::communicator& comm) {
    using namespace coll;
    const std::vector<float> chosen = test::telltale_sum<automatic>(comm, 1000);
    test::expect(chosen == test::telltale_sum<hierarchical<tree, butterfly>>(comm, 1000));
    test::expect(chosen != test::telltale_sum<hierarchical<numa, butterfly>>(comm, 1000));
  };
  test::require_success(test::run_placed({0, 0, 0, 0, 1, 1, 1, 1}, body, {.tuning = table.path()}));
}
