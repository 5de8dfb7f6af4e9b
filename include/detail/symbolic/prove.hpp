#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../coll/error.hpp"
#include "../../coll/verification.hpp"
#include "../schedule/host_map.hpp"
#include "claim.hpp"
#include "drawing.hpp"
#include "simulation.hpp"

namespace coll::detail::symbolic {

/// Proves a policy for operators that need the rank order, or for those that do not.
template <class = void>
class proof {
 public:
  proof(const claim& policy, const verify_options& options, bool ordered)
      : policy_(policy), options_(options), hosts_(places(options), ordered) {
    const call_rules& rules = policy.rules;
    const bool is_sized = rules.cut != cutting::pairs && rules.gives != meaning::nothing;
    shape_ = laid_out({.bytes = is_sized ? options.bytes : 0,
                       .ordered = ordered,
                       .widens = options.widens && rules.reduces(),
                       .on_device = options.on_device,
                       .root = rules.is_rooted() ? options.root : 0},
                      hosts_.view());
    promised_ = policy.plan_for(shape_);
    parts_ = slicing::parts_of(rules.cut, shape_.ranks, promised_);
    promised_.folds_once &= !rules.is_scan();
    promised_.sends_single_parts &= rules.gives != meaning::strict_prefix;
    promised_.sends_single_parts |= rules.cut == cutting::pairs;
    try {
      record();
    } catch (const flaw& wrong) {
      misuse_ = wrong;
    }
  }

  [[nodiscard]] bool is_same_as(const proof& other) const {
    return !misuse_ && !other.misuse_ && programs_ == other.programs_ && parts_ == other.parts_ &&
           promised_.most_parts == other.promised_.most_parts &&
           promised_.folds_once == other.promised_.folds_once &&
           promised_.sends_single_parts == other.promised_.sends_single_parts;
  }

  [[nodiscard]] verification conclude(bool in_order) {
    in_order_ = in_order;
    verification found;
    found.ranks.resize(static_cast<std::size_t>(shape_.ranks));
    std::vector<arrow> arrows;
    const char* manner = "";
    try {
      if (misuse_) throw flaw(*misuse_);
      const bool is_broadcast =
          policy_.rules.gives == meaning::roots && policy_.rules.cut == cutting::divided;
      simulate(is_broadcast, &found, &arrows);
      manner = "when the call is in place, ";
      if (!is_broadcast && policy_.rules.gives != meaning::nothing)
        simulate(true, nullptr, nullptr);
    } catch (const flaw& wrong) {
      found.rank = wrong.rank;
      found.step = static_cast<int>(wrong.step);
      found.text = concat(title(), ": ", manner, describe_flaw(wrong));
    }
    for (const verification::traffic& each : found.ranks) {
      const verification::traffic most = found.most;
      found.most = {std::max(most.steps, each.steps), std::max(most.links, each.links),
                    std::max(most.messages, each.messages), std::max(most.bytes, each.bytes),
                    std::max(most.bytes_across, each.bytes_across)};
    }
    if (found) {
      found.text = concat(title(), " is right: ", found.most.steps, " steps; a rank sends at most ",
                          found.most.bytes, " bytes in ", found.most.messages,
                          " messages, and has ", found.most.links, " links");
    }
    if (options_.draw) {
      const std::string_view text = found.text;
      found.svg = draw(text.substr(0, text.find('\n')), hosts_.view(), arrows, found.rank);
    }
    return found;
  }

 private:
  static std::vector<location> places(const verify_options& options) {
    std::vector<location> all(static_cast<std::size_t>(options.ranks));
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      const auto in = [rank](const std::vector<int>& labels) {
        return labels.empty() ? 0 : labels[rank];
      };
      all[rank] = {in(options.hosts), in(options.numa_nodes), in(options.caches)};
    }
    return all;
  }

  void record() {
    static constexpr std::byte some_init{};
    const call_rules& rules = policy_.rules;
    programs_.reserve(static_cast<std::size_t>(shape_.ranks));
    for (int rank = 0; rank < shape_.ranks; ++rank) {
      const frame buffers{{nullptr, nullptr, holding_of(rules.input, rank == shape_.root)},
                          {nullptr, nullptr, holding_of(rules.output, rank == shape_.root)},
                          0,
                          rules.cut,
                          rules.gives == meaning::strict_prefix ? &some_init : nullptr};
      verbs<step_sink> p(programs_.emplace_back(rank), rank, shape_, buffers, parts_,
                         !promised_.sends_single_parts);
      policy_.run(p);
    }
  }

  void simulate(bool in_place, verification* figures, std::vector<arrow>* arrows) const {
    const problem posed{policy_.rules, shape_,         hosts_.view(), promised_,
                        parts_,        options_.bytes, in_place,      in_order_};
    simulation job(posed, programs_, arrows != nullptr && options_.draw);
    const auto keep = [&] {
      if (figures != nullptr) figures->ranks = std::move(job.traffic);
      if (arrows != nullptr) *arrows = std::move(job.arrows);
    };
    try {
      job.run();
    } catch (const flaw&) {
      keep();
      throw;
    }
    keep();
  }

  [[nodiscard]] std::string title() const {
    return concat(policy_.rules.name, "<", policy_.name, "> on ", shape_.ranks,
                  shape_.ranks == 1 ? " rank" : " ranks",
                  shape_.ordered ? ", for an operator that needs the rank order" : "");
  }

  [[nodiscard]] std::string describe_flaw(const flaw& wrong) const {
    if (wrong.step == 0) return concat("rank ", wrong.rank, " ", wrong.what);
    const program& own = programs_[static_cast<std::size_t>(wrong.rank)];
    return concat("rank ", wrong.rank, ", step ", wrong.step, " ", wrong.what,
                  wrong.step > own.size() ? ""
                                          : concat("\n  step ", wrong.step, " of rank ", wrong.rank,
                                                   " is ", spell(own[wrong.step - 1])));
  }

  const claim& policy_;
  const verify_options& options_;
  host_map hosts_;
  call_shape shape_;
  plan promised_;
  int parts_;
  std::vector<program> programs_;
  std::optional<flaw> misuse_;
  bool in_order_ = false;
};

template <class = void>
verification prove(const claim& policy, const verify_options& options) {
  const auto refuse = [](const std::string& what) {
    throw error(errc::invalid_argument, {}, "coll: verify was given " + what);
  };
  if (options.ranks < 1) refuse(concat(options.ranks, " ranks; it needs at least 1"));
  if (options.root < 0 || options.root >= options.ranks)
    refuse(concat("root ", options.root, "; the ranks are 0 to ", options.ranks - 1));
  const auto check = [&](const char* name, const std::vector<int>& labels) {
    if (!labels.empty() && std::ssize(labels) != options.ranks)
      refuse(concat(name, " for ", labels.size(), " of ", options.ranks, " ranks"));
  };
  check("hosts", options.hosts);
  check("numa_nodes", options.numa_nodes);
  check("caches", options.caches);
  const bool takes_ordered = policy.rules.reduces() && policy.keeps_rank_order;
  if (options.ordered && policy.rules.reduces() && !takes_ordered)
    refuse("`ordered` for a policy that does not claim `keeps_rank_order`");
  const bool shown = takes_ordered && options.ordered;
  proof<> first(policy, options, shown);
  if (!takes_ordered) return first.conclude(false);
  proof<> second(policy, options, !shown);
  if (first.is_same_as(second)) return first.conclude(true);
  verification found = first.conclude(shown);
  if (!found) return found;
  verification other = second.conclude(!shown);
  return other ? found : other;
}

}  // namespace coll::detail::symbolic
