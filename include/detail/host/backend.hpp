#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "../schedule/slice.hpp"
#include "../schedule/step.hpp"
#include "../state/call_state.hpp"
#include "classify.hpp"
#include "lender.hpp"
#include "schedule_cache.hpp"
#include "transfer.hpp"

namespace coll::detail {

/// Checks each verb of a policy, spells it as a step of a schedule, and has that carried out.
class host_backend final : public step_sink {
 public:
  host_backend(const call_state& state, peer_channels& peers, host_transfer& runner, lender& loans)
      : state_(state),
        peers_(peers),
        runner_(runner),
        lender_(loans),
        words_(1 + 2 * host_transfer::most_operands(state.facts().size)) {}

  [[nodiscard]] slice& window() { return window_; }

  /// To the slice that starts `done` bytes in. Its steps are added to `draft`, which may be null;
  /// if one does not fit, or has pieces, that stops.
  void move_to(std::size_t done, cached_schedule* draft) {
    window_.move_to(done);
    runner_.move_to(window_.start(space::input), window_.start(space::output));
    draft_ = draft;
  }
  [[nodiscard]] bool is_recording() const { return draft_ != nullptr; }

  /// Divides a region that holds sums by the number of ranks.
  void divide(const place& sums) {
    words_[0].heading = {window_.find(sums, 0, sums.count()).bytes, 0, 1, step_kind::other};
    words_[1] = word_for(sums, sums.count());
    play(2);
  }

  /// Whether the current call's data goes only one way between two ranks.
  bool is_one_way = false;

  /// In the current slice.
  void carry_out(const step& verb) {
    const step_check found = verb.check(window_, runner_.has_operator());
    if (found.fault != step_fault::none)
      state_.refuse(errc::invalid_argument, describe_policy_fault(found.fault));
    if (found.spent) return;
    if (window_.call().cut == cutting::pairs) peers_.sign_length(found.block_bytes);

    std::size_t length = 1;
    const auto spell = [&](bool is_region, const place& each) {
      if (is_region) words_[length++] = word_for(each, found.pieces == 1 ? each.count() : 0);
      for (int peer = each.first; !is_region && peer < each.last; ++peer)
        words_[length++].operand = {{.peer = &peers_.channel_to(verb.among[peer])}, space::peers};
    };
    verb.sources.each(spell);
    const auto sources = static_cast<std::uint32_t>(length - 1);
    verb.targets.each(spell);
    const auto targets = static_cast<std::uint32_t>(length - 1 - sources);
    words_[0].heading = {found.bytes, sources, targets & 0xFFFFFFU, step_kind::other};
    words_[0].heading.kind = classify(words_.data(), peers_, is_one_way, runner_.can_combine());
    if (targets == 0 && words_[0].heading.kind == step_kind::send) return;
    if (found.pieces == 1) return play(length);
    draft_ = nullptr;
    perform_pieces(verb, found.pieces);
  }

 private:
  void perform(const step& verb) override { carry_out(verb); }

  [[nodiscard]] schedule_word word_for(const place& local, int parts) const {
    const std::byte* const data = window_.find(local, 0, parts).data;
    return {.operand = {{.offset = static_cast<std::size_t>(data - runner_.base(local.where))},
                        local.where}};
  }

  void play(std::size_t length) {
    if (draft_ != nullptr && draft_->length + length > cached_schedule::capacity) draft_ = nullptr;
    if (draft_ != nullptr) {
      std::copy_n(words_.data(), length, draft_->words.data() + draft_->length);
      draft_->length += static_cast<std::uint32_t>(length);
    }
    lender_.play(words_.data(), words_.data() + length);
  }

  [[gnu::noinline]] void perform_pieces(const step& verb, int pieces) {
    int at = 0;
    runner_.perform_pieces(words_.data(), pieces, [&](const auto& point) {
      const piece next = verb.piece_at(window_, at);
      std::size_t index = 0;
      const auto each_operand = [&](bool is_region, const place& each) {
        if (is_region) point(index, window_.find(each, at, next.parts).data);
        index += is_region ? 1 : static_cast<std::size_t>(each.count());
      };
      verb.sources.each(each_operand);
      verb.targets.each(each_operand);
      at += next.parts;
      return next.bytes;
    });
  }

  const call_state& state_;
  peer_channels& peers_;
  host_transfer& runner_;
  lender& lender_;
  slice window_{};
  std::vector<schedule_word> words_;
  cached_schedule* draft_ = nullptr;
};

}  // namespace coll::detail
