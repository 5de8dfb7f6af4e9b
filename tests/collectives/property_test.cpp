#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

namespace {

struct reduction {
  std::string name;
  test::reduction_model model;
  void (*call)(coll::communicator&, const std::byte*, std::byte*, std::size_t);
};

template <class T, class Op, class Algo>
void call(coll::communicator& comm, const std::byte* in, std::byte* out, std::size_t count) {
  const std::span output(reinterpret_cast<T*>(out), count);
  if (in == out) return coll::all_reduce<T, Op, Algo>(comm, output);
  coll::all_reduce<T, Op, Algo>(comm, std::span(reinterpret_cast<const T*>(in), count), output);
}

template <class T, class Op, class... Algos>
void add(std::vector<reduction>& all) {
  (all.push_back({describe(coll::detail::call{
                      &coll::detail::form_of<coll::detail::all_reduce_call, Algos, T, Op>.kind}),
                  test::model_of<T, Op>::value, call<T, Op, Algos>}),
   ...);
}

template <class T, class Op>
void add_every_policy(std::vector<reduction>& all) {
  add<T, Op, coll::ring, coll::tree, coll::direct, coll::automatic>(all);
}

/// A policy never sees the operator, so each element size gets every policy, and the other pairs
/// of a type and an operator get one.
std::vector<reduction> reductions() {
  using namespace coll;
  std::vector<reduction> all;
  add_every_policy<float, sum>(all);
  add_every_policy<double, avg>(all);
  add_every_policy<std::int8_t, sum>(all);
  add_every_policy<float16, sum>(all);
  add_every_policy<bfloat16, avg>(all);
  add_every_policy<std::complex<double>, prod>(all);
  add_every_policy<test::colour, test::blend>(all);
  add<test::affine, test::compose, tree, direct, automatic>(all);
  add<bool, sum, ring>(all);
  add<bool, min, direct>(all);
  add<bool, logical_and, tree>(all);
  add<char, max, automatic>(all);
  add<std::uint8_t, bit_xor, ring>(all);
  add<std::int16_t, min, tree>(all);
  add<std::uint16_t, prod, direct>(all);
  add<std::int32_t, sum, ring>(all);
  add<std::int32_t, logical_or, direct>(all);
  add<std::uint32_t, bit_and, tree>(all);
  add<std::int64_t, prod, ring>(all);
  add<std::uint64_t, bit_or, automatic>(all);
  add<std::uint64_t, max, direct>(all);
  add<float, min, ring>(all);
  add<float, prod, tree>(all);
  add<float, logical_and, direct>(all);
  add<double, max, direct>(all);
  add<long double, sum, ring>(all);
  add<long double, min, direct>(all);
  add<float16, max, direct>(all);
  add<bfloat16, prod, ring>(all);
  add<std::complex<float>, avg, tree>(all);
  return all;
}

/// Counts gather round the sizes at which a call changes its way of working.
std::size_t draw_count(std::mt19937_64& random, std::size_t element_size, std::size_t ranks) {
  const std::size_t others = std::max<std::size_t>(ranks - 1, 1);
  const std::vector<std::size_t> edges{32,    64,     64 * ranks,     4096,         4096 / others,
                                       65536, 262144, 65536 / others, 65536 * ranks};
  switch (random() % 8) {
    case 0: return random() % 2;
    case 1:
    case 2: return random() % (3 * ranks);
    case 3:
    case 4: return random() % 3000;
    default: return edges[random() % edges.size()] / element_size + random() % 3 - 1;
  }
}

/// `own` differs between ranks: each picks its own offsets, and whether to work in place.
void check_call(coll::communicator& comm, const reduction& what, std::size_t count,
                std::uint64_t salt, std::mt19937_64& own) {
  constexpr std::byte guard{0xA5};
  const std::size_t size = what.model.size;
  std::vector<std::byte> input((count + 16) * size, guard);
  std::vector<std::byte> output(input);
  const bool in_place = own() % 3 == 0;
  const std::size_t out_offset = own() % 16 * size;
  std::byte* const out = output.data() + out_offset;
  std::byte* const in = in_place ? out : input.data() + own() % 16 * size;
  for (std::size_t i = 0; i < count; ++i) what.model.input(salt, comm.rank(), i, in + i * size);
  const std::vector<std::byte> input_before = input;

  what.call(comm, in, out, count);

  const std::string label = what.name + " with " + std::to_string(count) + " elements";
  for (std::size_t i = 0; i < count; ++i) {
    if (what.model.is_right(salt, comm.size(), i, out + i * size)) continue;
    test::expect(false, label + " is wrong at " + std::to_string(i));
  }
  test::expect(input == input_before, label + " changed its input");
  const auto is_guard = [](std::byte each) { return each == guard; };
  test::expect(
      std::ranges::all_of(std::span(output).first(out_offset), is_guard) &&
          std::ranges::all_of(std::span(output).subspan(out_offset + count * size), is_guard),
      label + " wrote outside its output");
}

}  // namespace

TEST_CASE("all_reduce equals a serial loop on 1 to 8 ranks", "[property]") {
  const std::vector<reduction> all = reductions();
  std::uint64_t job_seed = test::seed();
  INFO("COLL_TEST_SEED=" << test::seed());
  for (const test::setting& how : test::all_settings()) {
    for (int ranks = 1; ranks <= 8; ++ranks) {
      INFO(how.name() << ", " << ranks << " ranks");
      job_seed = test::scramble(job_seed);
      test::require_success(test::run_job(how, ranks, [&](coll::communicator& comm) {
        std::mt19937_64 shared(job_seed);
        std::mt19937_64 own(job_seed + 1 + static_cast<std::uint64_t>(comm.rank()));
        std::vector<reduction> order = all;
        std::ranges::shuffle(order, shared);
        for (const reduction& what : order) {
          const std::size_t count =
              draw_count(shared, what.model.size, static_cast<std::size_t>(ranks));
          check_call(comm, what, count, shared(), own);
        }
        comm.close();
      }));
    }
  }
}

TEST_CASE("buffers of many slices are right under every policy", "[property]") {
  std::vector<reduction> all;
  add_every_policy<float, coll::sum>(all);
  add_every_policy<double, coll::avg>(all);
  add<test::affine, test::compose, coll::direct>(all);
  for (const test::setting& how : test::settings()) {
    for (const int ranks : {2, 3}) {
      INFO(how.name() << ", " << ranks << " ranks");
      test::require_success(test::run_job(how, ranks, [&](coll::communicator& comm) {
        std::mt19937_64 own(test::seed() + static_cast<std::uint64_t>(comm.rank()));
        for (const reduction& what : all) {
          check_call(comm, what, (std::size_t{8} << 20) / what.model.size + 37, test::seed(), own);
        }
      }));
    }
  }
}

TEST_CASE("a result that bypasses the cache is right", "[property]") {
  std::vector<reduction> all;
  add<float, coll::sum, coll::direct>(all);
  add<double, coll::avg, coll::ring>(all);
  add<test::affine, test::compose, coll::direct>(all);
  using coll::detail::data_flow;
  constexpr std::size_t bytes =
      coll::detail::shortest_streamed(SIZE_MAX, 2, data_flow::two_way, false);
  test::require_success(test::run_job({}, 2, [&](coll::communicator& comm) {
    std::mt19937_64 own(test::seed() + static_cast<std::uint64_t>(comm.rank()));
    for (const reduction& what : all)
      check_call(comm, what, bytes / what.model.size + 37, test::seed(), own);
  }));
}

TEST_CASE("automatic is right where it turns to the tree and the ring", "[property]") {
  std::vector<reduction> all;
  add<float, coll::sum, coll::automatic>(all);
  add<test::affine, test::compose, coll::automatic>(all);
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(
        test::run_job({test::ranks_as::processes, transport}, 19, [&](coll::communicator& comm) {
          std::mt19937_64 own(test::seed() + static_cast<std::uint64_t>(comm.rank()));
          for (const reduction& what : all) {
            for (const std::size_t bytes : {24U, 9000U, 400'000U}) {
              check_call(comm, what, bytes / what.model.size, test::seed(), own);
            }
          }
        }));
  }
}
