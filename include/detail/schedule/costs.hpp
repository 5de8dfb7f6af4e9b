#pragma once

#include <cstddef>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"
#include "thresholds.hpp"
#include "topology.hpp"

// What the built-in policies state their costs with.
namespace coll::detail {

template <class Policy>
concept states_cost = requires(const call_shape& shape) { Policy::cost_for(shape); };

/// A policy is not run on one rank.
template <states_cost Policy>
constexpr cost cost_of(const call_shape& shape) {
  return shape.ranks == 1 ? cost{.pipelined = true} : Policy::cost_for(shape);
}

/// The base of a scan that is not chosen on a few ranks. A ring was measured to be faster there:
/// successive calls overlap along it.
struct for_many_ranks {
  static constexpr bool may_win(const call_shape& shape) { return !is_few(shape); }
};

/// The base of an all-reduce in which every rank sends in every step. On loopback, where more than
/// a few ranks share processors, that was measured to pay only once each rank's part is long.
struct keeps_every_rank_sending {
  static constexpr bool may_win(const call_shape& shape) {
    return !shape.is_loopback || shape.ranks <= 4 ||
           shape.bytes >= 16 * kibibyte * static_cast<std::size_t>(shape.ranks);
  }
};

/// The base of a policy that is slow unless its slices overlap, which on loopback they do not.
struct needs_overlap {
  static constexpr bool may_win(const call_shape& shape) { return !shape.is_loopback; }
};

/// The numbers that the textbook formulas have.
struct sizes_of {
  constexpr explicit sizes_of(const call_shape& shape)
      : n(static_cast<std::size_t>(shape.ranks)), bytes(shape.bytes) {
    while (std::size_t{1} << log < n) ++log;
  }

  std::size_t n;
  std::size_t log = 0;  ///< ceil(log2 n)
  std::size_t bytes;
};

/// Whom a rank sends to.
enum class partners {
  next,  ///< Its neighbour in a ring, so that one rank of a host or a domain sends beyond it.
  any    ///< Another rank in each of log2 n steps, wherever that is.
};

/// For an algorithm with one message in each step. Any step may have hops at each level.
constexpr cost stepwise(const call_shape& shape, std::size_t steps, std::size_t bytes,
                        partners sent_to = partners::any) {
  const bool is_ring = sent_to == partners::next;
  const auto shared = [&](const call_shape& level) {
    return level.hosts == 1 ? 0
                            : bytes * static_cast<std::size_t>(is_ring ? 1 : level.largest_host);
  };
  const std::size_t links = is_ring ? 1 : sizes_of(shape).log;
  if (shape.hosts == 1)
    return {.within = {steps, steps, links, bytes, shared(domain_shape(shape))}};
  return {.across = {steps, steps, links, bytes, shared(shape)},
          .within = {.bytes = has_levels(shape) ? bytes : 0}};
}

/// The same for a chain or a tree in which each step passes a slice on to that many ranks.
constexpr cost pipeline(const call_shape& shape, std::size_t steps, std::size_t children,
                        partners sent_to = partners::any) {
  cost total = stepwise(shape, steps, shape.bytes, sent_to);
  cost::level& used = shape.hosts == 1 ? total.within : total.across;
  used.messages = used.links = children;
  total.pipelined = true;
  return total;
}

/// For an algorithm in which every rank, or only the root, has a message for each other rank in
/// each step, of `bytes` in all.
constexpr cost pairwise(const call_shape& shape, std::size_t steps, std::size_t bytes,
                        bool only_root = false) {
  const auto shared = [&](const call_shape& level) {
    const auto n = static_cast<std::size_t>(level.ranks);
    const auto inside =
        static_cast<std::size_t>(only_root ? level.smallest_host : level.largest_host);
    return bytes * (n - inside) * (only_root ? 1 : inside);
  };
  const auto far = static_cast<std::size_t>(shape.ranks - shape.smallest_host);
  const auto near = static_cast<std::size_t>(shape.largest_host - 1);
  return {.across = {far == 0 ? 0 : steps, steps * far, far, bytes * far, shared(shape)},
          .within = {far == 0 ? steps : 0, steps * near, near, bytes * near,
                     shared(domain_shape(host_shape(shape)))}};
}

/// For copies within a rank. Each takes about as long to start as to copy 256 bytes.
constexpr cost copying(std::size_t copies, std::size_t bytes) {
  return {.within_domain = {.bytes = 256 * copies + bytes}};
}

}  // namespace coll::detail
