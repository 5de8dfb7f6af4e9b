#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "../../coll/region.hpp"
#include "../call/frame_builder.hpp"
#include "../channel/peer_channels.hpp"
#include "engine.hpp"

namespace coll::detail {

/// Most steps are one of the first few, through shared memory, and those need no loops.
enum class step_kind : std::uint8_t {
  send,       ///< A region to peers, and perhaps to regions.
  receive,    ///< A peer to a region.
  combine,    ///< A peer and a region, to a region or a peer or both.
  multicast,  ///< A long message to several peers in memory, whatever its sources.
  other,
};

/// A word of a schedule: a step's heading, or one of the operands that follow it.
union schedule_word {
  struct heading_word {
    std::size_t bytes;
    std::uint32_t sources;
    std::uint32_t targets : 24;
    step_kind kind : 8;
  } heading;

  struct operand_word {
    union {
      channel* peer;
      std::size_t offset;  ///< From the start of the slice in its space.
    };
    space where;
  } operand;

  std::size_t number;  ///< After the steps: one of the call's counts or displacements.
};

inline bool is_local(const schedule_word& each) { return each.operand.where != space::peers; }
inline bool is_scratch(const schedule_word& each) { return each.operand.where == space::scratch; }

inline std::span<const schedule_word> sources_of(const schedule_word* step) {
  return {step + 1, step->heading.sources};
}

inline std::span<const schedule_word> targets_of(const schedule_word* step) {
  return {step + 1 + step->heading.sources, step->heading.targets};
}

inline const schedule_word* next_step(const schedule_word* step) {
  return step + 1 + step->heading.sources + step->heading.targets;
}

/// The message with which a short call starts. It is taken out of the steps, so that it can be on
/// its way while the call is set up.
struct first_message {
  [[nodiscard]] std::span<const std::byte> in(const arguments& given) const {
    return {(is_in_output ? given.output : given.input).data + offset, bytes};
  }

  channel* peer;  ///< Null if there is none.
  std::size_t offset;
  std::size_t bytes;
  bool is_in_output;
};

/// What is left of a short reduction on two ranks after its first message: the peer's message is
/// reduced with part of the input, into the output.
struct pair_reduction {
  std::size_t own_offset;
  bool is_peer_first;
  bool applies;
  bool is_inline;  ///< The whole call is one shm_queue::try_exchange().
};

/// The copy from the input to the output with which every slice of a long call starts, as at the
/// root of a gather. It is taken out of the steps and made whole, so that a rank which comes first
/// has no such work left when its peers come.
struct leading_copy {
  schedule_word from;
  schedule_word to;
  std::size_t bytes;  ///< Zero if there is none.
};

/// Calls `visit` with each number that describes the blocks of a `_v` call.
template <class Visit>
void each_block_number(const arguments& given, const Visit& visit) {
  for (const arguments::side* side : {&given.input, &given.output}) {
    visit(side->counts.size());
    visit(2 * side->displacements.size() + (side->displaced ? 1 : 0));
    for (const std::size_t count : side->counts) visit(count);
    for (const std::size_t start : side->displacements) visit(start);
  }
}

/// A call that has been made: its signature, and its steps, checked and with their peers and
/// offsets found. The first `lead_length` words serve every slice but the last.
struct cached_schedule {
  static constexpr std::size_t capacity = 248;

  /// Whether a call with these sizes can be right at these addresses too.
  [[nodiscard]] bool admits(const arguments& given) const {
    const std::byte* const in = given.input.data;
    const std::byte* const out = given.output.data;
    if ((in == nullptr && input_bytes != 0) || (out == nullptr && output_bytes != 0)) return false;
    if (numbers != 0 && !has_blocks_of(given)) return false;
    return is_in_place(given) || !overlap(in, input_bytes, out, output_bytes);
  }

  /// Call after the last step. Returns whether they fit.
  [[nodiscard]] bool add_blocks_of(const arguments& given) {
    each_block_number(given, [this](std::size_t each) {
      if (length + numbers < capacity) words[length + numbers].number = each;
      ++numbers;
    });
    return length + numbers <= capacity;
  }

  [[nodiscard, gnu::noinline]] bool has_blocks_of(const arguments& given) const {
    std::size_t at = 0;
    bool is_same = true;
    each_block_number(given, [&](std::size_t each) {
      is_same = is_same && at < numbers && words[length + at].number == each;
      ++at;
    });
    return is_same;
  }

  [[nodiscard]] bool is_in_place(const arguments& given) const {
    return address_of(given.output.data) - address_of(given.input.data) == in_place_gap;
  }

  std::uint64_t hash;  ///< Of the call alone.
  std::size_t count;
  std::uint64_t digest;
  std::size_t numbers;      ///< How many words follow the steps.
  std::size_t input_bytes;  ///< That this rank uses.
  std::size_t output_bytes;
  std::uintptr_t in_place_gap;
  first_message first;
  pair_reduction pair;
  leading_copy copy;
  std::size_t stride;
  std::size_t lead_slices;
  std::uint32_t lead_length;
  std::uint32_t length;
  int divisor;
  bool streams;
  bool may_lend;
  std::array<schedule_word, capacity> words;
};

/// What a policy does depends only on its call's signature, and programs repeat their calls. So
/// the schedules of the latest calls are kept, and played again without their policies.
class schedule_cache {
 public:
  [[nodiscard]] const cached_schedule* find(const host_call& call) {
    const key wanted = key::of(call);
    // The processor can go on with this one at once, where a hint has to be looked up first.
    if (keys_[latest_] == wanted) return &schedules_[latest_];
    std::uint8_t& hint = hints_[wanted.hash() % hints_.size()];
    if (keys_[hint] == wanted) [[likely]] {
      return &schedules_[latest_ = hint];
    }
    for (std::uint8_t index = 0; index < entries; ++index) {
      if (keys_[index] == wanted) return &schedules_[latest_ = hint = index];
    }
    return nullptr;
  }

  /// An empty one, in place of the one that was found and did not fit the call, or else of the
  /// oldest. It is not found until keep().
  cached_schedule& draft(const cached_schedule* found) {
    drafted_ = found != nullptr ? static_cast<std::size_t>(found - schedules_.get()) : oldest_;
    keys_[drafted_] = {};
    cached_schedule& empty = schedules_[drafted_];
    empty.numbers = empty.lead_length = empty.length = 0;
    empty.first = {};
    empty.pair = {};
    empty.copy.bytes = 0;
    return empty;
  }

  void keep(const host_call& call) {
    keys_[drafted_] = key::of(call);
    if (drafted_ == oldest_) oldest_ = (oldest_ + 1) % entries;
  }

  void clear() { keys_ = {}; }

 private:
  static constexpr std::uint8_t entries = 32;

  struct key {
    const host_form* type;
    std::size_t input;
    std::size_t output;
    int root;

    static key of(const host_call& call) {
      return {&call.type, call.given.input.size, call.given.output.size, call.given.root};
    }

    [[nodiscard]] std::size_t hash() const {
      const std::uint64_t sum =
          reinterpret_cast<std::uintptr_t>(type) + (input << 8) + static_cast<unsigned>(root);
      return sum * 0x9E3779B97F4A7C15U >> 56;
    }

    bool operator==(const key&) const = default;
  };

  std::size_t latest_ = 0;
  std::size_t oldest_ = 0;
  std::size_t drafted_ = 0;
  std::array<std::uint8_t, 128> hints_{};
  std::array<key, entries> keys_{};
  // Not initialised, so that its pages cost nothing until they are used.
  std::unique_ptr<cached_schedule[]> schedules_ =
      std::make_unique_for_overwrite<cached_schedule[]>(entries);
};

}  // namespace coll::detail
