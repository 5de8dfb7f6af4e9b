// Built against each sabotaged copy of the headers, and against a sound one.

#include "../support.cuh"

TEST_CASE("repeated sums are right", "[threads]") {
  test::require_success(test::run_on_device({}, 2, [](test::device_rank& own) {
    const std::span data = own.upload(std::vector(100'000, 1.0F));
    for (int call = 0; call < 8; ++call) coll::all_reduce(own.on().with(coll::ring{}), data);
    test::expect(own.download(data) == std::vector(100'000, 256.0F));
  }));
}
