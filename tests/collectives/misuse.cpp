// Each MISUSE must fail to compile with the sentence beside it, and with no other error.

#include <array>
#include <functional>
#include <list>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <coll/collectives.hpp>

// Only the cases from 100 on pay for compiling Eigen.
#if MISUSE >= 100
#include <eigen3/Eigen/Core>
#endif

struct unknown {};

/// It has a policy for all_reduce alone.
struct mine {};
template <>
struct coll::all_reduce_policy<mine> : coll::all_reduce_policy<coll::tree> {};

struct borrowed {};
template <>
struct coll::all_reduce_policy<borrowed> {
  static constexpr std::string_view name = "borrowed";
  static void run(primitives auto& p) { delegate<reduce_policy<mine>>(p, p.input(), p.output()); }
};

/// The members of a std::mdspan with std::layout_stride.
struct strided_view {
  using reference = float&;
  float* first;
  float* data_handle() const { return first; }
  int size() const { return 2; }
  static constexpr bool is_always_exhaustive() { return false; }
  static constexpr bool is_always_unique() { return true; }
};

struct column_view {
  float* first;
  float& operator[](int row) const { return first[row]; }
};

// NOLINTNEXTLINE(misc-use-internal-linkage): nothing calls it.
void misuse(coll::communicator& comm, std::vector<float>& floats, std::vector<int>& ints) {
  [[maybe_unused]] const auto first = [](auto a, auto) { return a; };
#if MISUSE == 1  // cannot keep the rank order
  coll::all_reduce(comm.with(coll::ring{}), floats, first);
#elif MISUSE == 2    // avg needs a floating-point
  coll::all_reduce(comm, ints, coll::avg{});
#elif MISUSE == 3    // the same element type
  coll::all_reduce(comm, floats, ints);
#elif MISUSE == 4    // must be the element type
  coll::all_reduce<double>(comm, floats);
#elif MISUSE == 5    // the result would be lost
  coll::all_reduce(comm, std::vector<float>(3));
#elif MISUSE == 6    // a pointer or a view
  static_cast<void>(coll::all_reduce(comm, floats.data()));
#elif MISUSE == 7    // trivially copyable
  std::vector<std::string> words;
  coll::all_reduce(comm, words);
#elif MISUSE == 8    // has no policy
  coll::all_reduce<float, coll::sum, unknown>(comm, floats);
#elif MISUSE == 9    // contiguous range
  std::list<float> scattered;
  coll::all_reduce(comm, scattered);
#elif MISUSE == 10   // must not be const
  coll::all_reduce(comm, std::span<const float>(floats));
#elif MISUSE == 11   // cannot be called as T(T, T)
  coll::all_reduce(comm, floats, coll::bit_and{});
#elif MISUSE == 12   // has no policy for this collective
  coll::gather(comm.with(coll::ring{}), floats, floats, 0);
#elif MISUSE == 13   // this hierarchical<Local, Across> has no policy
  coll::all_reduce(comm.with(coll::hierarchical<unknown, coll::ring>{}), floats);
#elif MISUSE == 14   // cannot keep the rank order
  coll::reduce_scatter(comm.with(coll::hierarchical<coll::tree, coll::ring>{}), ints, ints, first);
#elif MISUSE == 15   // trivially copyable
  std::pair<int, std::string> labelled;
  coll::broadcast(comm, labelled, 0);
#elif MISUSE == 16   // a pointer or a view
  coll::send(comm, floats.data(), 1);
#elif MISUSE == 17   // a pointer or a view
  static_cast<void>(coll::all_gather(comm, floats.data()));
#elif MISUSE == 18   // the same element type
  coll::all_to_all(comm, floats, ints);
#elif MISUSE == 19   // cannot take a temporary
  coll::all_reduce(comm.async(), std::vector<float>(3), floats).wait();
#elif MISUSE == 20   // cannot take a temporary
  coll::send(comm.async(), 7, 1).wait();
#elif MISUSE == 21   // only as a blocking call on the host
  static_cast<void>(coll::all_reduce(comm.async(), 7));
#elif MISUSE == 22   // ranges of std::size_t
  coll::all_gather_v(comm, floats, floats, ints);
#elif MISUSE == 23   // a scan cannot take avg
  coll::inclusive_scan(comm, floats, floats, coll::avg{});
#elif MISUSE == 24   // the result would be lost
  coll::recv(comm, 7, 1);
#elif MISUSE == 25   // the result would be lost
  coll::reduce(comm, std::vector<float>(3), 0);
#elif MISUSE == 26   // nodiscard
  coll::barrier(comm.async());
#elif MISUSE == 27   // as std::span(pointer, count)
  coll::all_reduce(comm, floats.data(), floats.data(), floats.size(), coll::sum{});
#elif MISUSE == 28   // as std::span(pointer, count)
  static_cast<void>(coll::all_reduce(comm, floats.data(), floats.size()));
#elif MISUSE == 29   // as std::span(pointer, count)
  const coll::request pending = coll::broadcast<float>(comm.async(), floats.data(), 3, 0);
#elif MISUSE == 30   // as std::span(pointer, count)
  coll::send(comm, floats.data(), floats.size(), 1, 0);
#elif MISUSE == 31   // as std::span(pointer, count)
  float plain[3] = {};
  coll::all_reduce(comm, plain, 3);
#elif MISUSE == 32   // this hierarchical<Local, Across> has no policy
  coll::all_reduce(comm.with(coll::hierarchical<mine, coll::ring>{}), floats);
#elif MISUSE == 33   // this hierarchical<Local, Across> has no policy
  coll::barrier(comm.with(coll::hierarchical<mine, coll::ring>{}));
#elif MISUSE == 34   // this hierarchical<Local, Across> has no policy
  static_cast<void>(coll::all_gather_v(comm.with(coll::hierarchical<coll::tree, mine>{}), floats));
#elif MISUSE == 35   // a pointer or a view
  strided_view strided{floats.data()};
  coll::broadcast(comm, strided, 0);
#elif MISUSE == 36   // a pointer or a view
  static_cast<void>(coll::all_gather(comm, column_view{floats.data()}));
#elif MISUSE == 37   // a pointer or a view
  auto wrapped = std::ref(floats[0]);
  coll::recv(comm, wrapped, 1);
#elif MISUSE == 38   // a pointer or a view
  coll::send(comm, floats.cbegin(), 1);
#elif MISUSE == 39   // a pointer or a view
  std::vector<std::array<float*, 2>> pointers;
  coll::broadcast(comm, pointers, 0);
#elif MISUSE == 40   // wrap it in coll::elementwise
  std::vector<std::array<float, 3>> points;
  coll::all_reduce(comm, points);
#elif MISUSE == 41   // elementwise needs
  std::vector<unknown> structs;
  coll::all_reduce(comm, structs, coll::elementwise(first));
#elif MISUSE == 42   // cannot take elementwise
  static_cast<void>(
      coll::transform_all_reduce(comm, ints, 0, coll::elementwise(first), std::negate<>{}));
#elif MISUSE == 43   // has no policy for this collective
  coll::all_reduce(comm.with(borrowed{}), floats);
#elif MISUSE == 44   // this multilane<Local, Across> has no policy
  coll::all_reduce(comm.with(coll::multilane<mine, coll::ring>{}), floats);
#elif MISUSE == 45   // need names that differ
  coll::all_reduce(comm.with(coll::automatic_with<coll::ring>{}), floats);
#elif MISUSE == 46   // cannot keep the rank order
  coll::all_reduce(comm.with(coll::multilane<coll::direct, coll::circulant>{}), ints, first);
#elif MISUSE == 60   // the result would be lost
  coll::recv(comm, std::vector<float>(3), coll::any_source);
#elif MISUSE == 61   // runs only as a blocking call
  static_cast<void>(coll::try_probe(comm.async(), coll::any_source));
#elif MISUSE == 62   // runs only as a blocking call
  static_cast<void>(coll::sparse_all_to_all(comm.async(), std::array{std::pair(0, floats)}));
#elif MISUSE == 63   // they would be gone before they are sent
  const auto block_for = [&](int rank) { return std::pair(rank, floats); };
  static_cast<void>(coll::sparse_all_to_all(comm, std::views::transform(ints, block_for)));
#elif MISUSE == 64   // cannot hold bool
  static_cast<void>(coll::sparse_all_to_all(comm, std::array{std::pair(0, std::array{true})}));
#elif MISUSE == 65   // has one algorithm
  static_cast<void>(
      coll::sparse_all_to_all(comm.with(coll::ring{}), std::array{std::pair(0, ints)}));
#elif MISUSE == 70   // a pointer or a view
  std::vector<std::pair<int, const char*>> named;
  coll::broadcast(comm, named, 0);
#elif MISUSE == 71   // a pointer or a view
  coll::send(comm, std::tie(floats[0], ints[0]), 1);
#elif MISUSE == 72   // cannot be called as T(T, T)
  static_cast<void>(coll::all_reduce(comm, std::pair(1, 2)));
#elif MISUSE == 73   // a container that has resize()
  coll::broadcast_resize(comm, std::span(floats), 0);
#elif MISUSE == 74   // trivially copyable
  std::vector<std::string> words;
  coll::broadcast_resize(comm, words, 0);
#elif MISUSE == 75   // must not be const
  coll::broadcast_resize(comm, std::as_const(floats), 0);
#elif MISUSE == 76   // must be that of the halo
  coll::halo<float, 1>(comm, {3}, {.ranks = {1}, .ghosts = {1}}).exchange(ints);
#elif MISUSE == 77   // set up by a blocking call
  const coll::halo<float, 1> halo(comm.async(), {3}, {.ranks = {1}, .ghosts = {1}});
#elif MISUSE == 100  // only Eigen's types of a fixed size
  std::vector<Eigen::VectorXd> columns;
  coll::all_reduce(comm, columns);
#elif MISUSE == 101  // only Eigen's types of a fixed size
  Eigen::MatrixXd matrix;
  coll::broadcast(comm, matrix, 0);
#elif MISUSE == 102  // call eval() on an expression
  const Eigen::Vector3d point(1, 2, 3);
  static_cast<void>(coll::all_reduce(comm, point + point));
#elif MISUSE == 103  // needs square matrices
  std::vector<Eigen::Vector3d> points;
  coll::all_reduce(comm, points, coll::prod{});
#else
  coll::all_reduce(comm, floats);
  coll::all_reduce(comm, ints, first);
#endif
}
