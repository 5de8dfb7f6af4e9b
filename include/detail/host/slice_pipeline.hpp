#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "../base/bits.hpp"
#include "../channel/peer_channels.hpp"
#include "../schedule/listed_step.hpp"
#include "backend.hpp"

namespace coll::detail {

/// Runs several slices of a call at once, so that a rank passes on later slices while an earlier
/// one waits. A rank near the top of one tree and the bottom of another needs that.
///
/// A slice uses a link only when the slice before has finished with it. So each link carries what
/// it would if the slices took turns, peers need not overlap theirs alike, and the oldest slice
/// waits for nothing new: this adds no deadlock.
class slice_pipeline final : public step_sink {
 public:
  slice_pipeline(const call_state& state, peer_channels& peers, host_backend& backend)
      : state_(state), peers_(peers), backend_(backend) {}

  /// Before the policy gives this its steps, which are the same in every slice.
  void begin(const plan& promised) {
    // TCP shares a link unevenly, so lanes that pass slices on must be free to drift far apart.
    width_ = promised.pipeline_depth > 1 ? widest : 4;
    steps_.clear();
    layers_ = 0;
  }

  /// What those steps need for all the slices that go at once.
  [[nodiscard]] std::size_t scratch_bytes(const slicing& cuts) const {
    return width_of(cuts) * layers_ * cuts.layer_bytes;
  }

  /// `finish()` is called with the backend at each slice that is done.
  template <class Finish>
  void run(std::size_t slices, std::byte* scratch, const Finish& finish) {
    const slicing& cuts = backend_.window().cuts();
    const std::size_t width = width_of(cuts);
    find_last_uses();
    next_.fill(0);
    const auto enter = [&](std::size_t slice) {
      backend_.window().use_scratch(scratch + slice % width * layers_ * cuts.layer_bytes);
      backend_.move_to(slice * cuts.stride, nullptr);
    };
    for (std::size_t oldest = 0; oldest < slices;) {
      if (next_of(oldest) == steps_.size()) {
        enter(oldest);
        finish();
        next_of(oldest++) = 0;
        continue;
      }
      const std::size_t slice = await_step(oldest, smaller(oldest + width, slices));
      enter(slice);
      backend_.carry_out(steps_[next_of(slice)++].view());
    }
  }

 private:
  static constexpr std::size_t widest = 64;
  static constexpr std::size_t most_scratch = 32 * mebibyte;

  [[nodiscard]] std::size_t width_of(const slicing& cuts) const {
    if (layers_ == 0) return width_;
    return std::clamp(most_scratch / (layers_ * cuts.layer_bytes), std::size_t{1}, width_);
  }

  struct obstacle {
    channel* with = nullptr;
    net::direction way{};
  };

  void perform(const step& verb) override {
    if (const step_fault fault = verb.check_operands(); fault != step_fault::none)
      state_.refuse(errc::invalid_argument, describe_policy_fault(fault));
    verb.each_region([this](const place& each) {
      if (each.where == space::scratch) layers_ = larger(layers_, std::size_t{each.layer} + 1);
    });
    steps_.emplace_back(verb);
  }

  std::size_t& next_of(std::size_t slice) { return next_[slice % widest]; }

  void find_last_uses() {
    link_done_at_.assign(2 * static_cast<std::size_t>(state_.facts().size), 0);
    links_done_at_.assign(steps_.size(), 0);
    for (std::size_t index = steps_.size(); index-- > 0;) {
      const auto use = [&](int link) {
        std::size_t& end = link_done_at_[static_cast<std::size_t>(link)];
        if (end == 0) end = index + 1;
        links_done_at_[index] = larger(links_done_at_[index], end);
      };
      steps_[index].each_sender([&](int peer) { use(2 * peer); });
      steps_[index].each_receiver([&](int peer) { use(2 * peer + 1); });
    }
  }

  obstacle obstacle_to(const listed_step& next) {
    obstacle found;
    const auto look = [&](int peer, net::direction way) {
      if (found.with != nullptr) return;
      channel& with = peers_.channel_to(peer);
      if (!peers_.is_ready(with, way)) found = {&with, way};
    };
    next.each_sender([&](int peer) { look(peer, net::direction::receive); });
    next.each_receiver([&](int peer) { look(peer, net::direction::send); });
    return found;
  }

  /// Waits until one of these slices can take its next step, and returns the oldest that can.
  std::size_t await_step(std::size_t oldest, std::size_t end) {
    const auto has_turn = [&](std::size_t slice) {
      const std::size_t next = next_of(slice);
      return next < steps_.size() && next_of(slice - 1) >= links_done_at_[next];
    };
    for (;;) {
      const obstacle first = obstacle_to(steps_[next_of(oldest)]);
      if (first.with == nullptr) return oldest;
      std::size_t found = oldest;
      bool has_others = false;
      const auto another_can = [&] {
        for (found = oldest + 1; found < end; ++found) {
          if (!has_turn(found)) continue;
          has_others = true;
          if (obstacle_to(steps_[next_of(found)]).with == nullptr) return true;
        }
        return false;
      };
      if (another_can()) return found;
      peers_.stall(
          *first.with, first.way,
          [&] { return peers_.is_ready(*first.with, first.way) || another_can(); }, has_others);
    }
  }

  const call_state& state_;
  peer_channels& peers_;
  host_backend& backend_;
  std::vector<listed_step> steps_;
  std::size_t layers_ = 0;  ///< The scratch regions that they use.
  std::size_t width_ = 1;   ///< How many slices go at once, if their scratch allows.
  /// How many steps a slice has taken when it has finished with each link, and with each step's.
  std::vector<std::size_t> link_done_at_;
  std::vector<std::size_t> links_done_at_;
  std::array<std::size_t, widest> next_{};  ///< The next step of each slice that is going.
};

}  // namespace coll::detail
