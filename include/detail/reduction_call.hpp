#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>

#include "arguments.hpp"
#include "call_state.hpp"
#include "signature.hpp"

namespace coll::detail {

/// A reducing call's shape and signature.
template <class Collective, class Policy, class T, class Op, class Executor>
std::pair<call_shape, call> sign(const Executor& on, std::size_t count,
                                 std::source_location where) {
  call_shape shape = on.shape();
  shape.bytes = count * sizeof(T);
  shape.ordered = !commutes<Op>;
  shape.widens = widens<T, unwrapped<Op>>;

  call made{.kind = &kind_of<Collective, T, Op, Policy>,
            .count = count,
            .line = where.line(),
            .file = where.file_name()};
  if constexpr (std::derived_from<Policy, typename Collective::template policy<automatic>>) {
    made.schedule = static_cast<std::uint32_t>(Collective::choose(shape));
  }
  return {shape, made};
}

/// Records a call's signature, checks its buffers and has the executor run its policy.
template <class Collective, class Algo, class Executor, class T, class Op>
void start_reduction(const Executor& on, std::span<const T> in, std::span<T> out, Op& op,
                     std::source_location where) {
  using policy = typename Collective::template policy<Algo>;
  const auto [shape, made] = sign<Collective, policy, T, Op>(on, in.size(), where);
  const call_scope scope(on.state(), made);
  Collective::check(on.state(), in, out);
  on.template run<policy>(scope, shape, in.data(), out.data(), detail::unwrap(op));
}

/// The same from the user's own arguments, after every check that the compiler can make.
template <class Collective, class GivenT, class GivenAlgo, class Out, class Executor, class In,
          class Op>
void reduction_call(const Executor& on, In& in, std::remove_reference_t<Out>& out, Op& op,
                    std::source_location where) {
  using T = element_of<In>;
  using algo = typename pick_algorithm<GivenAlgo, typename Executor::algorithm>::type;
  if constexpr (check_reachable<Executor, In, std::remove_reference_t<Out>>()) {
    constexpr bool writable = !std::is_const_v<typename decltype(on.elements(out))::element_type>;
    static_assert(writable, "coll: the output must not be const");
    if constexpr (writable && check_buffers<In, Out>() && check_element<GivenT, T>()) {
      if constexpr (check_operator<T, Op>() &&
                    check_policy<typename Collective::template policy<algo>, Op>()) {
        start_reduction<Collective, algo>(on, std::span<const T>(on.elements(in)),
                                          std::span<T>(on.elements(out)), op, where);
      }
    }
  }
}

}  // namespace coll::detail
