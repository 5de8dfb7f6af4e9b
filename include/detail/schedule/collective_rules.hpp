#pragma once

#include <cstdint>
#include <string_view>

#include "../../coll/policy.hpp"
#include "slice.hpp"

// What each collective is. The argument checks, the signature and the verifier all read it here.
namespace coll::detail {

/// Which ranks have which parts of a buffer.
enum class held : std::uint8_t { everywhere, at_root, own_part };

/// What part j of rank r's output must hold.
enum class meaning : std::uint8_t {
  nothing,        ///< But no rank may finish before all have started.
  reduction,      ///< Part j of all ranks, folded.
  prefix,         ///< The same of ranks 0 to r.
  strict_prefix,  ///< `init`, and then the same of ranks 0 to r-1.
  roots,          ///< The root's part j.
  owners,         ///< Rank j's part j.
  transposed,     ///< Rank j's part r.
};

struct call_rules {
  std::string_view name;
  meaning gives;
  cutting cut = cutting::divided;
  held input = held::everywhere;
  held output = held::everywhere;
  bool uneven = false;    ///< Counts give the blocks' lengths.
  bool internal = false;  ///< Its type, count and algorithm are the library's own affair.

  [[nodiscard]] constexpr bool reduces() const { return gives == meaning::reduction || is_scan(); }
  [[nodiscard]] constexpr bool is_scan() const {
    return gives == meaning::prefix || gives == meaning::strict_prefix;
  }
  [[nodiscard]] constexpr bool is_rooted() const {
    return gives == meaning::roots || output == held::at_root;
  }
  /// Whether no rank can finish before all have started.
  [[nodiscard]] constexpr bool synchronises() const { return !is_rooted() && !is_scan(); }

  [[nodiscard]] constexpr call_rules named(std::string_view other) const {
    call_rules same = *this;
    same.name = other;
    return same;
  }

  [[nodiscard]] constexpr call_rules serving(std::string_view other) const {
    return {other, gives, cut, input, output, uneven, true};
  }

  [[nodiscard]] constexpr call_rules with_counts(std::string_view other, cutting how) const {
    return {other, gives, how, input, output, true};
  }
};

constexpr holding holding_of(held who, bool is_root) {
  if (who == held::own_part) return holding::own;
  return who == held::everywhere || is_root ? holding::all : holding::none;
}

template <template <class> class Policy>
struct collective {
  template <class Algo>
  using policy = Policy<Algo>;
};

struct all_reduce_call : collective<all_reduce_policy> {
  static constexpr call_rules rules{"all_reduce", meaning::reduction};
};
struct reduce_call : collective<reduce_policy> {
  static constexpr call_rules rules{"reduce", meaning::reduction, cutting::divided,
                                    held::everywhere, held::at_root};
};
struct reduce_scatter_call : collective<reduce_scatter_policy> {
  static constexpr call_rules rules{"reduce_scatter", meaning::reduction, cutting::blocks,
                                    held::everywhere, held::own_part};
};
struct inclusive_scan_call : collective<inclusive_scan_policy> {
  static constexpr call_rules rules{"inclusive_scan", meaning::prefix};
};
struct exclusive_scan_call : collective<exclusive_scan_policy> {
  static constexpr call_rules rules{"exclusive_scan", meaning::strict_prefix};
};
struct broadcast_call : collective<broadcast_policy> {
  static constexpr call_rules rules{"broadcast", meaning::roots};
};
struct all_gather_call : collective<all_gather_policy> {
  static constexpr call_rules rules{"all_gather", meaning::owners, cutting::blocks, held::own_part};
};
struct gather_call : collective<gather_policy> {
  static constexpr call_rules rules{"gather", meaning::owners, cutting::blocks, held::own_part,
                                    held::at_root};
};
struct scatter_call : collective<scatter_policy> {
  static constexpr call_rules rules{"scatter", meaning::roots, cutting::blocks, held::at_root,
                                    held::own_part};
};
struct all_to_all_call : collective<all_to_all_policy> {
  static constexpr call_rules rules{"all_to_all", meaning::transposed, cutting::blocks};
};
struct barrier_call : collective<barrier_policy> {
  static constexpr call_rules rules{"barrier", meaning::nothing};
};
struct all_gather_v_call : collective<all_gather_v_policy> {
  static constexpr auto rules = all_gather_call::rules.with_counts("all_gather_v", cutting::blocks);
};
struct reduce_scatter_v_call : collective<reduce_scatter_v_policy> {
  static constexpr auto rules =
      reduce_scatter_call::rules.with_counts("reduce_scatter_v", cutting::blocks);
};
struct gather_v_call : collective<gather_v_policy> {
  static constexpr auto rules = gather_call::rules.with_counts("gather_v", cutting::pairs);
};
struct scatter_v_call : collective<scatter_v_policy> {
  static constexpr auto rules = scatter_call::rules.with_counts("scatter_v", cutting::pairs);
};
struct all_to_all_v_call : collective<all_to_all_v_policy> {
  static constexpr auto rules = all_to_all_call::rules.with_counts("all_to_all_v", cutting::pairs);
};

/// The operator of a collective that only moves data.
struct no_operator {
  static constexpr std::string_view name{};
  static constexpr bool commutative = true;
};

}  // namespace coll::detail
