#pragma once

#include <cstddef>
#include <vector>

#include "../host/engine.hpp"
#include "../schedule/listed_step.hpp"
#include "device_form.cuh"

namespace coll::detail::device {

/// A call as any rank's policy sees it.
struct policy_input {
  const device_form& type;
  const call_shape& shape;
  const topology& hosts;
  const frame& buffers;
  const slicing& cuts;
};

/// One rank's steps in a slice. They are the same in every slice; only their lengths change.
class step_list final : public step_sink {
 public:
  step_list(const policy_input& call, int rank) {
    const call_rules& rules = call.type.form.rules;
    frame held = call.buffers;
    held.input.holds = holding_of(rules.input, rank == call.shape.root);
    held.output.holds = holding_of(rules.output, rank == call.shape.root);
    verbs<step_sink> p(*this, rank, call.shape, held, call.cuts.parts, call.cuts.layer_bytes != 0);
    call.type.policy(p);
    const bool has_sums = call.type.averages && !call.type.plan_for(call.shape).folds_once;
    if (!has_sums || held.output.holds == holding::none) return;
    p.copy(p.output(), p.output());
    steps.back().divides = true;
  }

  std::vector<listed_step> steps;

 private:
  void perform(const step& verb) override { steps.emplace_back(verb); }
};

/// Numbers the parts of all a rank's buffers, so that steps that touch the same memory show it.
class part_numbers {
 public:
  /// In place, part i of the input is part i of the output.
  part_numbers(const topology& hosts, bool in_place) : hosts_(hosts), in_place_(in_place) {}

  [[nodiscard]] std::size_t count() const {
    return (2 + scratch_layers) * static_cast<std::size_t>(hosts_.ranks);
  }

  /// Calls `use(number)` for each part of a region.
  template <class Use>
  void each_in(const place& local, const Use& use) const {
    const int buffer = local.where == space::scratch
                           ? 2 + local.layer
                           : int{in_place_ || local.where == space::output};
    for (int at = 0; at < local.count(); ++at) {
      const int number = buffer * hosts_.ranks + local.part_at(at, hosts_.order, hosts_.ranks);
      use(static_cast<std::size_t>(number));
    }
  }

  /// The same for each region on one side of a step.
  template <class Use>
  void each_in(const place_list& side, const Use& use) const {
    side.each([&](bool is_region, const place& each) {
      if (is_region) each_in(each, use);
    });
  }

 private:
  const topology& hosts_;
  bool in_place_;
};

}  // namespace coll::detail::device
