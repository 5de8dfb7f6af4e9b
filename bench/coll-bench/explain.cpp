#include "explain.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <detail/config/setting.hpp>
#include <detail/config/tuning_file.hpp>
#include <detail/schedule/host_map.hpp>

#include "table_file.hpp"

namespace bench {
namespace {

using coll::detail::algorithm;
using coll::detail::concat;
using coll::detail::tuning_table;

std::vector<coll::detail::location> place_ranks(const described_cluster& cluster) {
  std::vector<std::pair<int, int>> seats;  // A host, and a rank's number in it.
  for (int host = 0; host < std::ssize(cluster.host_sizes); ++host) {
    for (int seat = 0; seat < cluster.host_sizes[static_cast<std::size_t>(host)]; ++seat)
      seats.emplace_back(host, seat);
  }
  if (cluster.round_robin)
    std::ranges::sort(seats, {}, [](const auto& at) { return std::pair(at.second, at.first); });
  std::vector<coll::detail::location> places;
  places.reserve(seats.size());
  for (const auto& [host, seat] : seats) places.push_back(cluster.topology.place(host, seat));
  return places;
}

tuning_table table_for(const described_cluster& cluster) {
  tuning_table table;
  if (const coll::detail::setting path = coll::detail::variable("COLL_TUNING")) {
    try {
      table = coll::detail::read_tuning_file(path.text());
    } catch (const std::runtime_error& failure) {
      path.fail(concat(": ", failure.what()));
    }
  }
  coll::detail::level_prices& network = table.model.levels[0];
  network.latency = cluster.latency.value_or(network.latency);
  network.shared_bandwidth = cluster.bandwidth.value_or(network.shared_bandwidth);
  return table;
}

const char* reason_for(const algorithm& chosen, const coll::detail::call_rules& rules,
                       const coll::call_shape& shape) {
  if (coll::detail::must_round_once(shape)) return "it alone rounds narrow floats once";
  if (chosen.id == shape.tuned) return "a rule of the tuning table names it";
  if (coll::detail::is_settled(rules, shape) && !chosen.is_users)
    return "on so few ranks it is known to be the fastest";
  if (shape.tuned >= 0)
    return "it has the lowest time, and the table's rule would lose the rank order";
  return "it has the lowest time";
}

void explain_call(const coll::detail::call_rules& rules, const algorithms& all,
                  const coll::call_shape& shape) {
  const algorithm& chosen = coll::detail::choose(all, shape, rules);
  const bool has_blocks = rules.cut != coll::detail::cutting::divided;
  std::printf("\n%s of %zu B%s: %s, because %s\n", std::string(rules.name).c_str(), shape.bytes,
              has_blocks ? " a block" : "", std::string(chosen.name).c_str(),
              reason_for(chosen, rules, shape));
  std::printf("  %-30s %12s %7s %13s %13s %15s\n", "algorithm", "time (us)", "slices",
              "steps across", "steps within", "host sends (B)");
  std::multimap<std::uint64_t, const algorithm*> by_score;  // Ties keep the order of the list.
  std::string others;
  for (const algorithm& each : all) {
    if (!each.can_serve(shape)) {
      others += concat("  ", each.name, " cannot keep the rank order\n");
    } else if (each.cost_for == nullptr) {
      others += concat("  ", each.name, " states no cost, so only a rule can choose it\n");
    } else if (each.competes(shape) || &each == &chosen) {
      by_score.emplace(estimate_of(each, shape, rules.cut).score(), &each);
    }
  }
  for (const auto& [score, each] : by_score) {
    const coll::detail::estimate found = estimate_of(*each, shape, rules.cut);
    const coll::cost& stated = found.stated;
    std::printf("  %-30s %12.2f %7zu %13zu %13zu %15zu%s\n", std::string(each->name).c_str(),
                static_cast<double>(found.nanoseconds) / 1000, found.slices, stated.across.steps,
                stated.within.steps + stated.within_domain.steps, stated.across.shared_bytes,
                coll::detail::has_many_links(stated, shape) ? "  (counts twice: many links)" : "");
  }
  std::fputs(others.c_str(), stdout);
}

}  // namespace

void explain(const flags& given, const algorithm_table& known) {
  const described_cluster& cluster = given.cluster;
  const auto is_wanted = [&](const coll::detail::tunable& each) {
    return std::ranges::count(given.collectives, each.rules.name) != 0;
  };
  if (std::ranges::none_of(coll::detail::tunables, is_wanted))
    throw std::invalid_argument("--explain takes neither send_recv nor a _v form");
  const tuning_table table = table_for(cluster);
  const std::vector<coll::detail::location> places = place_ranks(cluster);
  const auto hosts = static_cast<int>(cluster.host_sizes.size());
  std::printf("# %zu ranks on %d host%s. Times are predicted by this model, and not measured.\n",
              places.size(), hosts, hosts == 1 ? "" : "s");
  print_model(table.model);
  const bool is_narrow = given.types.front() == "half" || given.types.front() == "bfloat16";
  for (const coll::detail::tunable& subject : coll::detail::tunables) {
    if (!is_wanted(subject)) continue;
    const coll::detail::call_rules& rules = subject.rules;
    const bool ordered = cluster.ordered && rules.reduces();
    const coll::detail::host_map layout(places, ordered);
    const algorithms all = known.find(rules.name, "automatic");
    for (const std::size_t size :
         rules.name == "barrier" ? std::vector<std::size_t>{0} : given.sizes()) {
      const std::size_t blocks = rules.cut == coll::detail::cutting::divided ? 1 : places.size();
      coll::call_shape shape =
          coll::detail::laid_out({.bytes = coll::detail::divide_up(size, blocks),
                                  .ordered = ordered,
                                  .widens = is_narrow && rules.reduces(),
                                  .model = &table.model},
                                 layout.view());
      shape.tuned = table.look_up(rules, shape, hosts, all);
      explain_call(rules, all, shape);
    }
  }
}

}  // namespace bench
