#include "fit.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include <detail/state/call_state.hpp>

#include "timing.hpp"

namespace bench {
namespace {

using coll::detail::cost_model;
using coll::detail::level_prices;
using coll::detail::topology;
using rank_pairs = std::vector<std::array<int, 2>>;

/// A pair for each lane, between the first two hosts or domains.
rank_pairs pairs_across(const topology* layout) {
  rank_pairs pairs;
  for (int lane = 0; layout != nullptr && layout->hosts > 1 && lane < layout->smallest_host;
       ++lane) {
    const int first = lane * layout->hosts;
    pairs.push_back({layout->lane_runners[first], layout->lane_runners[first + 1]});
  }
  return pairs;
}

/// Two ranks that are in one domain at every level, if there are such.
rank_pairs pair_within(const topology& layout) {
  for (int host = 0; host < layout.hosts; ++host) {
    const int* const members = layout.members + layout.starts[host];
    if (layout.domains[host] != nullptr) return pair_within(*layout.domains[host]);
    if (layout.starts[host + 1] - layout.starts[host] > 1) return {{members[0], members[1]}};
  }
  return {};
}

/// Solves the model's own formulas for a `direct` all-reduce and broadcast between two ranks.
void fit_level(coll::communicator& comm, const rank_pairs& pairs, bool is_network, bool is_shared,
               level_prices& prices) {
  if (pairs.empty()) return;
  const auto own = static_cast<std::size_t>(
      std::ranges::find_if(
          pairs, [&](const auto& pair) { return std::ranges::count(pair, comm.rank()) != 0; }) -
      pairs.begin());
  coll::communicator pair = comm.split(static_cast<int>(own), 0);
  const auto nanoseconds = [&](std::size_t active, const std::function<void()>& call) {
    const auto in_turn = [&] {
      if (own < active) call();
    };
    const int calls = calls_in_batch(time_calls(comm, 1, in_turn));
    std::vector<double> samples(5);
    for (double& each : samples) each = 1000 * time_calls(comm, calls, in_turn);
    return median(samples);
  };
  constexpr std::size_t bytes = 8 * coll::detail::mebibyte;
  std::vector<float> data(own < pairs.size() ? bytes / sizeof(float) : 0);
  float one = 0;
  const auto direct = pair.with(coll::direct{});
  const double step = nanoseconds(1, [&] { one = coll::all_reduce(direct, one); });
  const double overhead = std::min(step, nanoseconds(1, [&] { coll::broadcast(direct, one, 0); }));

  const coll::call_shape shape{.ranks = 2, .hosts = is_network ? 2 : 1, .bytes = bytes};
  const double messages =
      static_cast<double>(bytes) / static_cast<double>(coll::detail::chunk_bytes(shape, {}));
  const auto per_byte = [&](std::size_t active) {
    const double time = nanoseconds(active, [&] { coll::all_reduce(direct, data); });
    return std::max(time - messages * step, time / 2) / bytes;
  };
  // A byte takes its rank's time, and the shared link's for each pair. With one pair the two cannot
  // be told apart, and it is safer to blame the link.
  const double alone = per_byte(1);
  double shared = is_shared ? alone : 0;
  if (pairs.size() > 1)
    shared = std::clamp((per_byte(pairs.size()) - alone) / static_cast<double>(pairs.size() - 1),
                        0.0, alone);
  pair.close();

  const auto time = [](double value) {
    return std::min(static_cast<std::uint64_t>(std::llround(value)), cost_model::longest_time);
  };
  const auto bandwidth = [](double nanoseconds_a_byte) {
    const double highest = cost_model::highest_bandwidth;
    return static_cast<std::uint64_t>(
        std::llround(std::max(1000 / std::max(nanoseconds_a_byte, 1000 / highest), 1.0)));
  };
  prices = {time(step - overhead), time(overhead), bandwidth(alone - shared), bandwidth(shared)};
}

}  // namespace

cost_model fit_model(coll::communicator& comm) {
  const coll::detail::call_state& state = coll::detail::access::context(comm).state();
  const topology& hosts = state.hosts(false).view();
  cost_model model = state.facts().tuning ? state.facts().tuning->model : cost_model{};
  fit_level(comm, pairs_across(&hosts), true, true, model.levels[0]);
  fit_level(comm, pairs_across(hosts.largest_domains), false, true, model.levels[1]);
  fit_level(comm, pair_within(hosts), false, false, model.levels[2]);
  return model;
}

}  // namespace bench
