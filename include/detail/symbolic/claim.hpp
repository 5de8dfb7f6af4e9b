#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "../schedule/collective_rules.hpp"
#include "program.hpp"

// What `verify` compiles for each policy. The prover itself is in prove.hpp.
namespace coll::detail::symbolic {

template <class Policy, class Algo, class... Collectives>
struct find_collective {
  using type = void;
};
template <class Policy, class Algo, class First, class... Rest>
struct find_collective<Policy, Algo, First, Rest...>
    : std::conditional_t<std::same_as<Policy, typename First::template policy<Algo>>,
                         std::type_identity<First>, find_collective<Policy, Algo, Rest...>> {};

template <class Policy>
struct collective_of : std::type_identity<void> {};
template <template <class> class Policy, class Algo>
struct collective_of<Policy<Algo>>
    : find_collective<Policy<Algo>, Algo, all_reduce_call, reduce_call, reduce_scatter_call,
                      inclusive_scan_call, exclusive_scan_call, broadcast_call, all_gather_call,
                      gather_call, scatter_call, all_to_all_call, barrier_call, all_gather_v_call,
                      reduce_scatter_v_call, gather_v_call, scatter_v_call, all_to_all_v_call> {};

/// A policy without its type.
struct claim {
  call_rules rules;
  std::string_view name;
  bool keeps_rank_order;
  plan (*plan_for)(const call_shape&);
  void (*run)(verbs<step_sink>&);
};

}  // namespace coll::detail::symbolic
