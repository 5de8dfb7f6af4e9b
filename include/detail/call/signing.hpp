#pragma once

#include <cstddef>
#include <cstdint>

#include "../state/call_state.hpp"
#include "call_form.hpp"

// A call's shape and signature. Its arguments have not been checked yet.
namespace coll::detail {

/// The side whose size is that of one block, or of the buffer; and the side that has the counts.
constexpr const arguments::side& narrow_side(const call_rules& rules, const arguments& given) {
  return rules.output == held::own_part ? given.output : given.input;
}
constexpr const arguments::side& wide_side(const call_rules& rules, const arguments& given) {
  return rules.input == held::own_part ? given.output : given.input;
}

inline call_shape shape_of(const call_state& state, const call_form& form, const arguments& given,
                           bool on_device) {
  const call_rules& rules = form.rules;
  const topology& hosts = state.hosts(form.ordered).view();
  std::size_t longest = 0;
  if (!rules.uneven) {
    longest = narrow_side(rules, given).size;
    if (rules.gives == meaning::transposed) longest /= static_cast<std::size_t>(hosts.ranks);
  } else if (rules.cut != cutting::pairs) {
    for (const std::size_t count : wide_side(rules, given).counts) longest = larger(longest, count);
  }
  call_shape shape = laid_out({.bytes = longest * form.element,
                               .ordered = form.ordered,
                               .widens = form.widens,
                               .on_device = on_device,
                               .root = given.root},
                              hosts);
  shape.is_loopback = shape.hosts > 1 && state.facts().is_one_machine;
  state.choices().decide(rules, form.algorithms, state.facts().hosts, shape);
  return shape;
}

inline call sign(const call_form& form, const call_shape& shape, const arguments& given,
                 call_site where) {
  const call_rules& rules = form.rules;
  std::size_t count = rules.uneven ? 0 : narrow_side(rules, given).size;
  std::uint64_t digest = 0;
  if (rules.uneven && rules.cut != cutting::pairs) {
    for (const std::size_t each : wide_side(rules, given).counts) {
      count += each;
      digest = mix(digest + 1, each);
    }
  }
  return {&form.kind, count, digest, given.root, form.schedule(shape), where.line, where.file};
}

}  // namespace coll::detail
