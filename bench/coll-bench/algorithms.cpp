#include "algorithms.hpp"

#include <algorithm>

#include <detail/state/call_state.hpp>

#include "picked.hpp"

namespace bench {

template <class Collective>
void algorithm_table::add_built_in() {
  using namespace coll;
  constexpr std::string_view collective = Collective::rules.name;
  using chooser = typename Collective::template policy<automatic>;
  if constexpr (detail::algorithms_of<chooser> != nullptr) {
    for (const detail::algorithm& each : chooser::algorithms())
      entries_.push_back({collective, each, true});
  } else {
    entries_.push_back(
        {collective, detail::algorithm_of<Collective::template policy, direct>(), true});
  }
  const auto add = [&]<class Algo>(Algo, std::string_view name) {
    if constexpr (detail::defined<typename Collective::template policy<Algo>>) {
      if (!find(collective, name).empty()) return;
      entries_.push_back(
          {collective, detail::algorithm_of<Collective::template policy, Algo>(), false});
      entries_.back().policy.name = name;
    }
  };
  add(ring{}, "ring");
  add(tree{}, "tree");
  add(butterfly{}, "butterfly");
  add(hierarchical<automatic, automatic>{}, "hierarchical");
}

algorithm_table::algorithm_table(const std::vector<coll::detail::own_algorithm>& own) {
  using namespace coll::detail;
  [this]<class... Collectives>(collective_list<Collectives...>) {
    (add_built_in<Collectives>(), ...);
  }(every_collective{});
  entries_.push_back({"send_recv", entries_.front().policy, true});  // Which runs no policy.
  for (const own_algorithm& each : own) {
    const bool is_pairwise = each.collective == "gather_v" || each.collective == "scatter_v" ||
                             each.collective == "all_to_all_v";
    entries_.push_back({each.collective, each.policy, !is_pairwise});
  }
}

std::vector<std::string_view> algorithm_table::names() const {
  std::vector<std::string_view> all{"automatic"};
  for (const entry& each : entries_) {
    if (std::ranges::count(all, each.policy.name) == 0) all.push_back(each.policy.name);
  }
  return all;
}

algorithms algorithm_table::find(std::string_view collective, std::string_view name) const {
  algorithms found;
  for (const entry& each : entries_) {
    const bool is_named = each.policy.name == name && collective != "send_recv";
    if (each.collective == collective && (name == "automatic" ? each.is_choice : is_named))
      found.push_back(each.policy);
  }
  return found;
}

void use_algorithms(coll::communicator& comm, const algorithms& some) {
  picked::list = some;
  // The cached choices and schedules are those of other algorithms.
  coll::detail::host_engine& engine = coll::detail::access::context(comm);
  engine.retune(engine.state().facts().tuning);
}

}  // namespace bench
