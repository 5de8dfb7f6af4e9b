#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"
#include "slice.hpp"
#include "thresholds.hpp"
#include "topology.hpp"

// Turns the cost that a policy states into a time. It is all in integers, so that ranks with
// different compilers, flags or rounding modes get the same answer.
namespace coll::detail {

/// What communication takes at one level of the machine. Times are in nanoseconds, and bandwidths
/// in bytes a microsecond (MB/s).
struct level_prices {
  std::uint64_t latency;           ///< Of a step.
  std::uint64_t overhead;          ///< Of a message, to the rank that sends or receives it.
  std::uint64_t rank_bandwidth;    ///< At which one rank moves bytes.
  std::uint64_t shared_bandwidth;  ///< Of the link that a host's or a domain's ranks share.
};

/// The defaults are round figures for TCP on 10 Gbit/s, and for a server with two sockets. It costs
/// more to think a network faster than it is, and send it extra bytes, than to think it slower.
struct cost_model {
  static constexpr std::array<std::string_view, 3> level_names{"network", "memory", "cache"};
  static constexpr std::uint64_t longest_time = 1'000'000'000;
  static constexpr std::uint64_t highest_bandwidth = 1'000'000'000;

  /// Between hosts; between the domains of a host; and within a domain.
  std::array<level_prices, 3> levels{
      {{5000, 2000, 2000, 1250}, {800, 150, 8000, 50'000}, {500, 100, 10'000, highest_bandwidth}}};
};

inline constexpr cost_model host_model{};
/// For TCP within a machine, where a message's whole journey is work for its sender.
inline constexpr cost_model loopback_model{{{{6000, 5000, 2000, cost_model::highest_bandwidth},
                                             host_model.levels[1],
                                             host_model.levels[2]}}};
/// For kernels, whose peers progress together. From data sheets; it has not been measured.
inline constexpr cost_model device_model{{{{15'000, 2000, 2000, 1250},
                                           {3000, 50, 200'000, cost_model::highest_bandwidth},
                                           {3000, 50, 200'000, cost_model::highest_bandwidth}}}};

/// A rank that has more peers than this, across hosts or within one, strains switches,
/// descriptors and memory. Such an algorithm counts as half as fast.
inline constexpr std::size_t most_links_across = 20;
inline constexpr std::size_t most_links_within = 128;

/// Once TCP's congestion control has settled, a link carries one steady flow for each rank at its
/// full rate, but flows to several peers at 5 to 40% less. So beyond this many bytes, those of such
/// an algorithm count a fifth more.
inline constexpr std::size_t bytes_until_settled = 2 * mebibyte;

/// Longer calls are priced as if they were this long, so that no product overflows.
constexpr call_shape within_range(call_shape shape) {
  shape.bytes =
      smaller(shape.bytes, (std::size_t{1} << 40) / static_cast<std::size_t>(shape.ranks));
  return shape;
}

/// In nanoseconds, for a call in that many slices.
constexpr std::uint64_t predict(const cost& stated, const call_shape& shape, std::size_t slices) {
  const cost_model& model = shape.on_device          ? device_model
                            : shape.model != nullptr ? *shape.model
                            : shape.is_loopback      ? loopback_model
                                                     : host_model;
  const auto product = [](std::uint64_t a, std::uint64_t b) {
    constexpr std::uint64_t most = std::uint64_t{1} << 59;
    return __builtin_mul_overflow(a, b, &a) ? most : smaller(a, most);
  };
  std::uint64_t in_turn = 0;     // All the slices, one after another.
  std::uint64_t first = 0;       // The first slice, from end to end.
  std::uint64_t bottleneck = 0;  // A slice, at the busiest level.
  const auto add = [&](const cost::level& used, const level_prices& prices) {
    if (used.messages == 0 && used.steps == 0 && used.bytes == 0) return;
    const std::uint64_t moving = product(used.bytes, 1000) / prices.rank_bandwidth +
                                 product(used.shared_bytes, 1000) / prices.shared_bandwidth;
    const std::uint64_t sending = product(used.messages, prices.overhead);
    in_turn += product(slices, product(used.steps, prices.latency) + sending) + moving;
    first += product(used.steps, prices.latency + sending + moving / slices);
    bottleneck = larger(bottleneck, sending + moving / slices);
  };
  cost::level across = stated.across;
  if (crosses_network(shape) && across.links > 1 && across.shared_bytes > bytes_until_settled)
    across.shared_bytes += (across.shared_bytes - bytes_until_settled) / 5;
  add(across, model.levels[crosses_network(shape) ? 0 : 1]);
  add(stated.within, model.levels[has_domains(host_shape(shape)) ? 1 : 2]);
  add(stated.within_domain, model.levels[2]);
  return stated.pipelined ? first + product(slices - 1, bottleneck) : in_turn;
}

/// On loopback, ranks may share processors, so that every message of the job counts. From 5 ranks
/// on, a short one for each other rank was measured to lose to a tree or a butterfly.
constexpr bool has_many_links(const cost& stated, const call_shape& shape) {
  const cost::level& across = stated.across;
  if (shape.is_loopback && across.links >= 4 &&
      across.links + 1 == static_cast<std::size_t>(shape.ranks))
    return across.bytes < 16 * kibibyte * across.messages;
  return across.links > most_links_across || stated.within.links > most_links_within;
}

}  // namespace coll::detail
