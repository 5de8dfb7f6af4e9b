#pragma once

#include <algorithm>
#include <array>

#include "step.hpp"

namespace coll::detail {

/// A step that outlives its verb.
class listed_step {
 public:
  explicit listed_step(const step& verb)
      : sources_(verb.sources.count), targets_(verb.targets.count), among_(verb.among) {
    std::copy_n(verb.sources.items, sources_, places_.data());
    std::copy_n(verb.targets.items, targets_, places_.data() + sources_);
  }

  [[nodiscard]] step view() const {
    return {{places_.data(), sources_}, {places_.data() + sources_, targets_}, among_};
  }

  /// Calls `use(rank)` for each rank that it receives from, or sends to.
  template <class Use>
  void each_sender(const Use& use) const {
    each_peer(view().sources, use);
  }
  template <class Use>
  void each_receiver(const Use& use) const {
    each_peer(view().targets, use);
  }

  bool divides = false;  ///< It turns `avg`'s sums into averages.

 private:
  template <class Use>
  void each_peer(const place_list& side, const Use& use) const {
    side.each([&](bool is_region, const place& each) {
      for (int member = each.first; !is_region && member < each.last; ++member) use(among_[member]);
    });
  }

  std::array<place, 16> places_{};
  int sources_;
  int targets_;
  group among_;
};

}  // namespace coll::detail
