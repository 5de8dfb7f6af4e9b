#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "../base/text.hpp"
#include "../schedule/primitives.hpp"
#include "../schedule/step.hpp"

namespace coll::detail::symbolic {

/// Why a policy is wrong.
struct flaw {
  int rank;
  std::size_t step;  ///< From 1; 0 for none.
  std::string what;
};

/// One rank's verbs, with their peers in the communicator's numbers. A policy depends on no data,
/// so writing them down is all that this backend has to do.
class program final : public step_sink {
 public:
  explicit program(int rank) : rank_(rank) {}

  [[nodiscard]] std::size_t size() const { return starts_.size() / 2; }

  [[nodiscard]] step operator[](std::size_t index) const {
    const std::uint32_t* const at = &starts_[2 * index];
    return {{&places_[at[0]], static_cast<int>(at[1] - at[0])},
            {places_.data() + at[1], static_cast<int>(at[2] - at[1])},
            {}};
  }

  bool operator==(const program& other) const {
    return places_ == other.places_ && starts_ == other.starts_;
  }

 private:
  void perform(const step& verb) override {
    const step_fault fault = verb.check_operands();
    if (fault != step_fault::none) throw flaw{rank_, size() + 1, std::string(describe(fault))};
    for (const place_list& side : {verb.sources, verb.targets}) {
      side.each([&](bool is_region, const place& each) {
        if (is_region) return places_.push_back(each);
        for (int member = each.first; member < each.last; ++member) add_peer(verb.among[member]);
      });
      starts_.push_back(static_cast<std::uint32_t>(places_.size()));
    }
  }

  void add_peer(int peer) {
    const bool continues = places_.size() > starts_.back() && !places_.back().is_region() &&
                           places_.back().last == peer;
    if (continues) {
      ++places_.back().last;
    } else {
      places_.push_back(place_of(peer));
    }
  }

  int rank_;
  std::vector<place> places_;
  std::vector<std::uint32_t> starts_{0};  ///< Of each step's sources and targets, and then the end.
};

inline std::string name_space(const place& local) {
  if (local.where == space::scratch) return local.read_only ? "init" : "scratch";
  return local.where == space::input ? "input" : "output";
}

/// For example "from(rank 2, input part 1), to(ranks 4-7)".
inline std::string spell(const step& verb) {
  const auto range = [](const char* noun, int first, int last) {
    if (last - first == 1) return concat(noun, " ", first);
    return last == first ? concat("no ", noun) : concat(noun, "s ", first, "-", last - 1);
  };
  static constexpr const char* orders[] = {" ", " by host, ", " by lane, "};
  const auto list = [&](const place_list& side) {
    std::string text;
    side.each([&](bool is_region, const place& each) {
      if (!text.empty()) text += ", ";
      if (is_region) text += name_space(each) + orders[static_cast<int>(each.numbered)];
      text += range(is_region ? "part" : "rank", each.first, each.last);
      if (each.wraps()) text += " and " + range("part", each.rest_first, each.rest_last);
    });
    return text;
  };
  return concat("from(", list(verb.sources), "), to(", list(verb.targets), ")");
}

}  // namespace coll::detail::symbolic
