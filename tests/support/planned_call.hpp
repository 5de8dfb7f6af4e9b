#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <coll/collectives.hpp>

#include "reduction_cases.hpp"

// A random call of any kind, as one rank makes it, and what a serial model says that it leaves in
// memory. Ranks that plan from the same seed plan the same call.
namespace test {

enum class call_type {
  all_reduce,
  reduce,
  inclusive_scan,
  exclusive_scan,
  broadcast,
  barrier,
  reduce_scatter,
  reduce_scatter_v,
  all_gather,
  all_gather_v,
  gather,
  gather_v,
  scatter,
  scatter_v,
  all_to_all,
  all_to_all_v,
  send_recv,
  send_or_recv,
};
inline constexpr std::size_t call_types = 18;
inline constexpr std::size_t most_algorithms = 7;

/// Algorithms that keep the rank order get `affine` under `compose`, which shows any change of
/// order; the others get 3-byte colours.
struct planned_call {
  /// `index` counts modulo the algorithms that the collective has. `longest` bounds a block, in
  /// bytes.
  planned_call(std::uint64_t seed, call_type kind, std::size_t index, int rank, int ranks,
               std::size_t longest);

  /// Throws unless `memory` is what the model says.
  void check(std::span<const std::byte> memory) const;

  struct side {
    std::size_t start = 0;  ///< In elements, as is the rest.
    std::size_t size = 0;
    std::vector<std::size_t> counts{};
    std::vector<std::size_t> displacements{};
  };

  call_type type;
  std::size_t algorithm;
  bool displaced = false;
  int root = 0;
  int to = coll::no_rank;
  int from = coll::no_rank;
  int tag = 0;
  std::uint64_t init = 0;  ///< To draw it from.
  side in;
  side out;
  /// Both buffers, with guards round them.
  std::vector<std::byte> before;
  std::vector<std::byte> after;
  std::string name;
};

/// `automatic`, for an operator that commutes.
struct free_choice {};

template <class T>
using operator_for = std::conditional_t<std::same_as<T, affine>, compose, blend>;

template <class Policy>
concept reorders = !Policy::keeps_rank_order;

/// Calls `use(element, algorithm)` with the pair that an index picks.
template <template <class> class Policy, class... Algos, class Use>
void pick(std::size_t algorithm, const Use& use) {
  std::size_t index = 0;
  const auto offer = [&]<class Algo>(Algo chosen) {
    if (index++ != algorithm % sizeof...(Algos)) return;
    if constexpr (std::same_as<Algo, free_choice>) {
      use(colour{}, coll::automatic{});
    } else if constexpr (reorders<Policy<Algo>>) {
      use(colour{}, chosen);
    } else {
      use(affine{}, chosen);
    }
  };
  (offer(Algos{}), ...);
}

/// Calls `use(std::integral_constant<call_type, type>, element, algorithm)`.
template <class Use>
void dispatch(call_type type, std::size_t algorithm, const Use& use) {
  using coll::automatic, coll::butterfly, coll::direct, coll::hierarchical, coll::ring, coll::tree;
  using enum call_type;
#define TEST_CASE_OF(name, ...)                    \
  case name:                                       \
    return pick<coll::name##_policy, __VA_ARGS__>( \
        algorithm, [&](auto... pair) { use(std::integral_constant<call_type, name>{}, pair...); })
  switch (type) {
    TEST_CASE_OF(all_reduce, automatic, free_choice, ring, tree, butterfly,
                 hierarchical<direct, butterfly>, hierarchical<butterfly, ring>);
    TEST_CASE_OF(reduce, automatic, free_choice, ring, tree, butterfly, hierarchical<tree, direct>);
    TEST_CASE_OF(inclusive_scan, automatic, direct, butterfly);
    TEST_CASE_OF(exclusive_scan, automatic, direct, butterfly);
    TEST_CASE_OF(broadcast, automatic, direct, ring, butterfly, hierarchical<ring, butterfly>);
    TEST_CASE_OF(barrier, automatic, butterfly);
    TEST_CASE_OF(reduce_scatter, automatic, free_choice, ring, butterfly,
                 hierarchical<tree, direct>);
    TEST_CASE_OF(reduce_scatter_v, automatic, free_choice, direct, tree,
                 hierarchical<ring, butterfly>);
    TEST_CASE_OF(all_gather, automatic, tree, butterfly, hierarchical<direct, ring>);
    TEST_CASE_OF(all_gather_v, free_choice, ring, hierarchical<butterfly, butterfly>);
    TEST_CASE_OF(gather, automatic, tree);
    TEST_CASE_OF(gather_v, free_choice);
    TEST_CASE_OF(scatter, free_choice, tree);
    TEST_CASE_OF(scatter_v, automatic);
    TEST_CASE_OF(all_to_all, automatic, ring, butterfly);
    TEST_CASE_OF(all_to_all_v, free_choice, ring);
    case send_recv:
      return use(std::integral_constant<call_type, send_recv>{}, colour{}, automatic{});
    case send_or_recv:
      return use(std::integral_constant<call_type, send_or_recv>{}, affine{}, automatic{});
  }
#undef TEST_CASE_OF
}

/// The indices at which a call has `automatic`, with each kind of operator.
inline std::vector<std::size_t> automatic_indices(call_type type) {
  using enum call_type;
  if (type == all_reduce || type == reduce || type == reduce_scatter || type == reduce_scatter_v)
    return {0, 1};
  return {0};
}

template <call_type Type, class T, class On>
auto make_call(const On& on, const planned_call& call, std::byte* memory) {
  using enum call_type;
  const std::span<const T> in(reinterpret_cast<T*>(memory) + call.in.start, call.in.size);
  const std::span<T> out(reinterpret_cast<T*>(memory) + call.out.start, call.out.size);
  const auto& sent = call.in.counts;
  const auto& kept = call.out.counts;
  const auto& sent_at = call.in.displacements;
  const auto& kept_at = call.out.displacements;
  const operator_for<T> op;
  if constexpr (Type == all_reduce) {
    return coll::all_reduce(on, in, out, op);
  } else if constexpr (Type == reduce) {
    return coll::reduce(on, in, out, call.root, op);
  } else if constexpr (Type == inclusive_scan) {
    return coll::inclusive_scan(on, in, out, op);
  } else if constexpr (Type == exclusive_scan) {
    return coll::exclusive_scan(on, in, out, draw<T, operator_for<T>>(call.init), op);
  } else if constexpr (Type == broadcast) {
    return coll::broadcast(on, out, call.root);
  } else if constexpr (Type == barrier) {
    return coll::barrier(on);
  } else if constexpr (Type == reduce_scatter) {
    return coll::reduce_scatter(on, in, out, op);
  } else if constexpr (Type == reduce_scatter_v) {
    return call.displaced ? coll::reduce_scatter_v(on, in, sent, sent_at, out, op)
                          : coll::reduce_scatter_v(on, in, sent, out, op);
  } else if constexpr (Type == all_gather) {
    return coll::all_gather(on, in, out);
  } else if constexpr (Type == all_gather_v) {
    return call.displaced ? coll::all_gather_v(on, in, out, kept, kept_at)
                          : coll::all_gather_v(on, in, out, kept);
  } else if constexpr (Type == gather) {
    return coll::gather(on, in, out, call.root);
  } else if constexpr (Type == gather_v) {
    return call.displaced ? coll::gather_v(on, in, out, kept, kept_at, call.root)
                          : coll::gather_v(on, in, out, kept, call.root);
  } else if constexpr (Type == scatter) {
    return coll::scatter(on, in, out, call.root);
  } else if constexpr (Type == scatter_v) {
    return call.displaced ? coll::scatter_v(on, in, sent, sent_at, out, call.root)
                          : coll::scatter_v(on, in, sent, out, call.root);
  } else if constexpr (Type == all_to_all) {
    return coll::all_to_all(on, in, out);
  } else if constexpr (Type == all_to_all_v) {
    return call.displaced ? coll::all_to_all_v(on, in, sent, sent_at, out, kept, kept_at)
                          : coll::all_to_all_v(on, in, sent, out, kept);
  } else if constexpr (Type == send_recv) {
    return coll::send_recv(on, in, call.to, out, call.from, call.tag);
  } else {
    return call.to != coll::no_rank ? coll::send(on, in, call.to, call.tag)
                                    : coll::recv(on, out, call.from, call.tag);
  }
}

/// Makes the call on a copy of `call.before`, wherever `on` says. Returns its request, if any.
template <class On>
coll::request issue(const On& on, const planned_call& call, std::byte* memory) {
  coll::request made;
  dispatch(call.type, call.algorithm, [&]<class T>(auto type, T, auto algorithm) {
    if constexpr (On::defers) {
      made = make_call<decltype(type)::value, T>(on.with(algorithm), call, memory);
    } else {
      make_call<decltype(type)::value, T>(on.with(algorithm), call, memory);
    }
  });
  return made;
}

}  // namespace test
