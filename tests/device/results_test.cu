#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <random>

#include "../support/reduction_cases.hpp"
#include "support.cuh"

using test::device_rank;
using test::expect;

namespace {

struct reduction {
  std::string name;
  test::reduction_model model;
  void (*call)(device_rank&, const std::byte*, std::byte*, std::size_t);
};

template <class T, class Op, class Algo>
void call(device_rank& own, const std::byte* in, std::byte* out, std::size_t count) {
  coll::all_reduce<T, Op, Algo>(own.on(), std::span(reinterpret_cast<const T*>(in), count),
                                std::span(reinterpret_cast<T*>(out), count));
}

template <class T, class Op, class Algo>
reduction make() {
  using namespace coll::detail;
  return {describe(coll::detail::call{&form_of<all_reduce_call, Algo, T, Op>.kind}),
          test::model_of<T, Op>::value, ::call<T, Op, Algo>};
}

/// Each is a kernel for nvcc to compile, so every one covers something that the others do not.
std::vector<reduction> reductions() {
  using namespace coll;
  return {make<float, sum, automatic>(),
          make<float, sum, ring>(),
          make<float, sum, tree>(),
          make<float, sum, direct>(),
          make<float, coll::max, direct>(),
          make<double, avg, ring>(),
          make<std::int8_t, prod, tree>(),
          make<std::uint64_t, bit_xor, ring>(),
          make<bool, logical_and, direct>(),
          make<__half, avg, direct>(),
          make<float16, coll::min, ring>(),
          make<__nv_bfloat16, sum, automatic>(),
          make<__nv_fp8_e4m3, sum, direct>(),
          make<__nv_fp8_e5m2, sum, direct>(),
          make<std::complex<float>, prod, tree>(),
          make<test::colour, test::blend, ring>(),
          make<test::affine, test::compose, automatic>()};
}

/// `own_random` differs between ranks: each picks its own alignment, and whether to work in place.
void check_call(device_rank& own, const reduction& what, std::size_t count, std::uint64_t salt,
                std::mt19937_64& own_random) {
  constexpr std::byte guard{0xA5};
  const std::size_t size = what.model.size;
  const auto draw_offset = [&] { return own_random() % 2 == 0 ? 0 : own_random() % 16 * size; };
  const bool in_place = own_random() % 3 == 0;
  const std::size_t out_offset = draw_offset();
  const std::size_t in_offset = in_place ? out_offset : draw_offset();
  std::vector<std::byte> input((count + 16) * size, guard);
  own.release_all();
  std::span<std::byte> out = own.upload(input);
  for (std::size_t i = 0; i < count; ++i) {
    what.model.input(salt, own.rank(), i, &input[in_offset + i * size]);
  }
  const std::span<std::byte> in = own.upload(input);
  if (in_place) out = in;

  what.call(own, &in[in_offset], &out[out_offset], count);

  const std::string label = what.name + " with " + std::to_string(count) + " elements";
  std::vector<std::byte> output = own.download(out);
  for (std::size_t i = 0; i < count; ++i) {
    if (what.model.is_right(salt, own.size(), i, &output[out_offset + i * size])) continue;
    expect(false, label + " is wrong at " + std::to_string(i));
  }
  std::fill_n(&output[out_offset], count * size, guard);
  expect(output == std::vector(output.size(), guard), label + " wrote outside its output");
  expect(in_place || own.download(in) == input, label + " changed its input");
}

std::size_t draw_count(std::mt19937_64& random, std::size_t element_size, const device_rank& own) {
  const std::size_t flagged = std::max<std::size_t>(
      own.links().sizes().line_bytes * static_cast<std::size_t>(own.links().sizes().blocks), 200);
  switch (random() % 6) {
    case 0: return random() % 3;
    case 1: return flagged / element_size + random() % 3 - 1;
    case 2: return random() % (2048 / element_size);
    case 3: return 2048 / element_size + random() % 3 - 1;
    default: return random() % (40'000 / element_size);
  }
}

struct square {
  COLL_HOST_DEVICE float operator()(float x) const { return x * x; }
};

struct product {
  COLL_HOST_DEVICE float operator()(__half a, float b) const { return static_cast<float>(a) * b; }
};

struct as_affine {
  std::uint64_t first_index;
  COLL_HOST_DEVICE test::affine operator()(float x, std::size_t i) const {
    return {2 * (first_index + i) + 1, static_cast<std::uint64_t>(x), 1};
  }
};

}  // namespace

DEVICE_TEST(equals_serial_loop, "a device all_reduce equals a serial loop on 1 to 8 ranks") {
  const std::vector<reduction> all = reductions();
  INFO("COLL_TEST_SEED=" << test::seed());
  const std::vector<std::pair<const char*, int>> jobs{
      {"shm", 1}, {"shm", 2}, {"shm", 3}, {"shm", 5}, {"shm", 8}, {"tcp", 2}, {"tcp", 4}};
  std::uint64_t job_seed = test::seed() + static_cast<std::uint64_t>(mode);
  for (const auto& [transport, ranks] : jobs) {
    INFO(transport << ", " << ranks << " ranks");
    job_seed = test::scramble(job_seed);
    test::require_success(test::run_on_device({mode, transport}, ranks, [&](device_rank& own) {
      std::mt19937_64 shared(job_seed);
      std::mt19937_64 own_random(job_seed + 1 + static_cast<std::uint64_t>(own.rank()));
      for (const reduction& what : all) {
        const std::size_t count = draw_count(shared, what.model.size, own);
        check_call(own, what, count, shared(), own_random);
      }
    }));
  }
}

DEVICE_TEST(long_buffers, "a buffer that outgrows every slot is right under every policy") {
  std::vector<reduction> all = reductions();
  all.erase(all.begin() + 4, all.end() - 1);
  for (const std::string route : {"shm", "tcp", "registered"}) {
    INFO(route);
    const test::setting how{mode, route == "tcp" ? "tcp" : "shm"};
    test::require_success(test::run_on_device(how, 3, [&](device_rank& own) {
      if (route == "registered") own.register_pool();
      const coll::detail::device::geometry& sizes = own.links().sizes();
      const std::size_t bytes = 3 * static_cast<std::size_t>(sizes.blocks) * sizes.slot_bytes;
      std::mt19937_64 own_random(test::seed() + static_cast<std::uint64_t>(own.rank()));
      for (const reduction& what : all) {
        check_call(own, what, bytes / what.model.size + 37, test::seed(), own_random);
      }
    }));
  }
}

DEVICE_TEST(numbers, "a kernel rounds narrow floats once and keeps NaN and the order of a sum") {
  test::require_success(test::run_on_device({mode, "shm"}, 5, [](device_rank& own) {
    for (const std::size_t count : {1U, 70'001U}) {
      own.release_all();
      const std::span narrow =
          own.upload(std::vector(count, __nv_bfloat16(own.rank() == 0 ? 256.0F : 1.0F)));
      coll::all_reduce(own.on(), narrow);
      expect(std::ranges::all_of(own.download(narrow), [](float each) { return each == 260; }));

      // Left to right, 1 is lost beside 2^24 and only the last is kept.
      const std::vector<float> terms{0x1p24F, 1, 1, -0x1p24F, 1};
      const std::span sums =
          own.upload(std::vector(count, terms[static_cast<std::size_t>(own.rank())]));
      coll::all_reduce(own.on().with(coll::direct{}), sums);
      expect(own.download(sums) == std::vector(count, 1.0F));
    }
    const std::span odd =
        own.upload<float>({own.rank() == 3 ? NAN : 1, own.rank() == 2 ? 0.0F : -0.0F});
    coll::all_reduce(own.on().with(coll::direct{}), odd, coll::max{});
    const std::vector<float> found = own.download(odd);
    expect(std::isnan(found[0]) && std::bit_cast<std::uint32_t>(found[1]) == 0);
  }));
}

DEVICE_TEST(transforms, "transform_all_reduce gives one value from all ranks on the device") {
  test::require_success(test::run_on_device({mode, "shm"}, 3, [](device_rank& own) {
    const std::vector<std::size_t> starts{0, 4500, 4500, 4507};  // Rank 1 has nothing.
    const auto value = [](std::size_t i) { return static_cast<float>(i % 7); };
    float norm = 10;
    test::affine composed{3, 4, 0};
    for (std::size_t i = 0; i < starts.back(); ++i) {
      norm += value(i) * value(i);
      composed = test::compose{}(composed, as_affine{0}(value(i), i));
    }
    const auto me = static_cast<std::size_t>(own.rank());
    std::vector<float> values;
    for (std::size_t i = starts[me]; i < starts[me + 1]; ++i) values.push_back(value(i));
    const std::span in = own.upload(values);
    const std::span halves = own.upload(std::vector<__half>(values.begin(), values.end()));
    const std::span sums = own.take<float>(2);
    const std::span map = own.take<test::affine>(1);

    coll::transform_all_reduce(own.on(), in, 10.0F, coll::sum{}, square{}, sums.first(1));
    coll::transform_all_reduce(own.on(), halves, in, 10.0F, coll::sum{}, product{}, sums.last(1));
    coll::transform_all_reduce(own.on(), in, test::affine{3, 4, 0}, test::compose{},
                               as_affine{starts[me]}, map);

    expect(own.download(sums) == std::vector{norm, norm});
    const test::affine found = own.download(map).front();
    expect(found.scale == composed.scale && found.shift == composed.shift && found.depth == 4507);
  }));
}
