#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "../base/text.hpp"
#include "../schedule/collective_rules.hpp"
#include "../schedule/slice.hpp"
#include "../state/call_state.hpp"
#include "call_form.hpp"

// The checks of a call's arguments that need their values.
namespace coll::detail {

inline std::uintptr_t address_of(const std::byte* data) {
  return reinterpret_cast<std::uintptr_t>(data);
}

inline bool overlap(const std::byte* a, std::size_t a_bytes, const std::byte* b,
                    std::size_t b_bytes) {
  return a_bytes != 0 && b_bytes != 0 && address_of(a) < address_of(b) + b_bytes &&
         address_of(b) < address_of(a) + a_bytes;
}

/// Turns a call's arguments into a frame, or refuses them.
class frame_builder {
 public:
  frame_builder(call_state& state, const call_rules& rules, const arguments& given,
                std::size_t element)
      : state_(state),
        rules_(rules),
        given_(given),
        element_(element),
        rank_(static_cast<std::size_t>(state.facts().rank)),
        ranks_(static_cast<std::size_t>(state.facts().size)) {}

  [[nodiscard]] frame build() const {
    const auto root = static_cast<std::size_t>(given_.root);
    frame made{{given_.input.data, nullptr, holding_of(rules_.input, root == rank_)},
               {given_.output.data, nullptr, holding_of(rules_.output, root == rank_)},
               given_.input.size * element_,
               rules_.cut,
               given_.init};
    const bool has_input = made.input.holds != holding::none;
    const bool has_output = made.output.holds != holding::none;
    if (rules_.is_rooted() && root >= ranks_) [[unlikely]] {
      refuse_root(state_, given_.root);
    }
    if ((has_input && is_null(given_.input)) || (has_output && is_null(given_.output)))
        [[unlikely]] {
      refuse_null(state_);
    }
    if (rules_.cut != cutting::divided) {
      cut_into_blocks(made);
    } else if (has_output) {
      if (given_.input.size != given_.output.size) [[unlikely]] {
        refuse_sizes(state_, given_.input.size, given_.output.size);
      }
      if (made.input.data != made.output.data &&
          overlap(made.input.data, made.bytes, made.output.data, made.bytes)) [[unlikely]] {
        refuse_overlap(state_, "the same buffer");
      }
    }
    return made;
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse_null(const call_state& state) {
    state.refuse(errc::invalid_argument, "passed a null buffer that is not empty");
  }

 private:
  static bool is_null(const arguments::side& side) { return side.size != 0 && !side.data; }

  template <class... Pieces>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Pieces&... pieces) const {
    state_.refuse(errc::invalid_argument, concat("passed ", pieces...));
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse_root(const call_state& state,
                                                                 int root) {
    state.refuse(errc::invalid_argument,
                 concat("passed root ", root, "; the ranks are 0 to ", state.facts().size - 1));
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse_sizes(const call_state& state,
                                                                  std::size_t in, std::size_t out) {
    state.refuse(errc::invalid_argument,
                 concat("passed an input of ", in, " elements and an output of ", out,
                        "; they must be the same size"));
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse_overlap(const call_state& state,
                                                                    std::string_view allowed) {
    state.refuse(
        errc::invalid_argument,
        concat("passed an input and an output that partly overlap; they must be apart, or ",
               allowed));
  }

  [[gnu::noinline]] void cut_into_blocks(frame& made) const {
    const bool one_sided = made.input.holds == holding::none || made.output.holds == holding::none;
    const bool own_input = made.input.holds == holding::own;
    const bool own_output = made.output.holds == holding::own;
    std::size_t block = own_output ? given_.output.size : given_.input.size;
    if (!own_input && !own_output && !rules_.uneven) {
      if (block % ranks_ != 0)
        refuse("an input of ", block, " elements, which does not divide among ", ranks_, " ranks");
      block /= ranks_;
    }
    made.bytes = block * element_;
    if (one_sided) return;
    if (rules_.uneven) return tabulate(made);

    if (!own_input) require_blocks(given_.input, "input", block);
    if (!own_output) require_blocks(given_.output, "output", block);
    const std::size_t own = rank_ * made.bytes;
    const bool in_place = address_of(made.input.data) + (own_output ? own : 0) ==
                          address_of(made.output.data) + (own_input ? own : 0);
    if (!in_place && buffers_overlap()) refuse_overlap(state_, in_place_rule(made));
  }

  static std::string_view in_place_rule(const frame& made) {
    if (made.input.holds == made.output.holds) return "the same blocks of one buffer";
    return "the smaller must be this rank's block of the larger";
  }

  [[nodiscard]] bool buffers_overlap() const {
    return overlap(given_.input.data, given_.input.size * element_, given_.output.data,
                   given_.output.size * element_);
  }

  void require_blocks(const arguments::side& side, std::string_view role, std::size_t block) const {
    if (side.size == block * ranks_) return;
    refuse("an ", role, " of ", side.size, " elements; it must hold ", block, " for each of ",
           ranks_, " ranks");
  }

  void tabulate(frame& made) const {
    std::vector<extent>& space = state_.extents();
    space.resize(4 * ranks_);
    made.bytes = 0;
    if (made.input.holds == holding::all)
      made.input.table = list_blocks(given_.input, "input", space.data(), made.bytes);
    if (made.output.holds == holding::all)
      made.output.table = list_blocks(given_.output, "output", &space[ranks_], made.bytes);
    const std::size_t sent = made.input.table ? given_.input.counts[rank_] : given_.input.size;
    const std::size_t kept = made.output.table ? given_.output.counts[rank_] : given_.output.size;
    if (sent != kept) {
      refuse("buffers and counts that give its own block ", sent, " elements in the input and ",
             kept, " in the output");
    }
    if (given_.output.displaced || buffers_overlap()) compare_blocks(made, &space[2 * ranks_]);
  }

  const extent* list_blocks(const arguments::side& side, std::string_view role, extent* table,
                            std::size_t& longest) const {
    if (side.counts.size() != ranks_)
      refuse(side.counts.size(), " counts for its ", role, "; there are ", ranks_, " ranks");
    if (side.displaced && side.displacements.size() != ranks_) {
      refuse(side.displacements.size(), " displacements for its ", role, "; there are ", ranks_,
             " ranks");
    }
    std::size_t end = 0;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      const std::size_t count = side.counts[rank];
      const std::size_t start = side.displaced && count != 0 ? side.displacements[rank] : end;
      if (start > side.size || count > side.size - start) {
        refuse("an ", role, " of ", side.size, " elements, too few for rank ", rank, "'s block of ",
               count, " at ", start);
      }
      table[rank] = {start * element_, count * element_};
      longest = larger(longest, table[rank].bytes);
      end = start + count;
    }
    if (!side.displaced && end != side.size)
      refuse("an ", role, " of ", side.size, " elements, and counts that add up to ", end);
    return table;
  }

  /// Where a rank's block is in memory; empty if this side does not have it.
  [[nodiscard]] extent block_of(const frame::side& side, std::size_t size, std::size_t rank) const {
    if (side.table == nullptr) return {address_of(side.data), rank == rank_ ? size * element_ : 0};
    return {address_of(side.data) + side.table[rank].offset, side.table[rank].bytes};
  }

  /// No block of the output may overlap another block, unless that is the same rank's input.
  void compare_blocks(const frame& made, extent* outputs) const {
    extent* end = outputs;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      *end = block_of(made.output, given_.output.size, rank);
      if (end->bytes != 0) ++end;
    }
    std::sort(outputs, end, [](const extent& a, const extent& b) { return a.offset < b.offset; });
    for (const extent* each = outputs; each + 1 < end; ++each) {
      if (each->offset + each->bytes > each[1].offset)
        refuse("displacements that make blocks of its output overlap");
    }
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      const extent in = block_of(made.input, given_.input.size, rank);
      const extent out = block_of(made.output, given_.output.size, rank);
      if (in.bytes == 0 || (in.offset == out.offset && in.bytes == out.bytes)) continue;
      const extent* const next = std::partition_point(
          outputs, end, [&](const extent& each) { return each.offset + each.bytes <= in.offset; });
      if (next != end && next->offset < in.offset + in.bytes)
        refuse_overlap(state_, in_place_rule(made));
    }
  }

  call_state& state_;
  const call_rules& rules_;
  const arguments& given_;
  std::size_t element_;
  std::size_t rank_;
  std::size_t ranks_;
};

}  // namespace coll::detail
