#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "failures.hpp"
#include "gpu.hpp"

namespace coll::python {

/// The GPUs of some of a group's ranks: of all, for collectives, or of a pair, for messages.
///
/// A device communicator runs one call at a time. So a pair has one for each direction, and a send
/// never waits behind a receive.
class gpu_members : detail::immovable {
 public:
  /// Not collective. `pair` is empty, or two ranks in ascending order.
  gpu_members(detail::host_engine& host, std::shared_ptr<group_failure> failure,
              std::vector<int> pair)
      : failure_(std::move(failure)),
        pair_(std::move(pair)),
        ranks_(detail::access::make<void>(host.make_part(identity_in(host.state().history())))) {
    fail_with_group(detail::access::context(ranks_).state());
  }

  /// Collective over the members, and only over them.
  void connect(int device) {
    // Many pairs may have a kernel waiting at once, and all of those must fit on the GPU.
    constexpr int blocks_of_pair = 8;
    const gpu_communicator::settings given{
        device, pair_.empty() ? 0 : blocks_of_pair,
        [failure = failure_, pair = pair_](const error& cause, bool traps) {
          failure->spread(cause, pair);
          return traps && failure->prepare_for_trap();
        }};
    guard([&] {
      for (std::size_t left = pair_.empty() ? 1 : 2; left > 0; --left) {
        gpus_.push_back(std::make_unique<gpu_communicator>(ranks_, given));
        fail_with_group(gpus_.back()->state());
      }
    });
    is_connected_ = true;
  }

  /// Only then may the rest be called.
  [[nodiscard]] bool is_connected() const { return is_connected_; }

  [[nodiscard]] const detail::call_state& state() const { return gpus_.front()->state(); }

  void launch(const gpu_form& call, const detail::arguments& given, stream_handle on,
              detail::seconds timeout, detail::call_site where) const {
    guard([&] { gpus_.front()->launch(call, given, on, timeout, where); });
  }

  /// To or from the other rank of the pair, whatever peer `message` names.
  void launch(detail::p2p_message message, bool sends, stream_handle on,
              detail::seconds timeout) const {
    const int own = ranks_.rank();
    message.made.root = 1 - own;
    const auto sender = static_cast<std::size_t>(sends ? own : 1 - own);
    guard([&] { gpus_[sender]->launch(message, sends, on, timeout); });
  }

  /// Throws the group's error, if any call that has run so far has failed.
  void check() const {
    guard([&] {
      for (const auto& each : gpus_) each->check();
    });
  }

 private:
  [[nodiscard]] detail::identity identity_in(const detail::call_history& group) const {
    detail::identity own{detail::mix(group.id(), "cuda"), group.name() + "/cuda", {}};
    for (const int rank : pair_) {
      own.id = detail::mix(own.id, static_cast<std::uint32_t>(rank));
      own.name += detail::concat(":", rank);
      own.members.push_back(group.members()[static_cast<std::size_t>(rank)]);
    }
    if (pair_.empty()) own.members = group.members();
    return own;
  }

  void fail_with_group(const detail::call_state& part) const {
    failure_->history().pass_failure_to({part.shared_history(), &part.history()});
  }

  template <class Work>
  void guard(const Work& work) const {
    try {
      work();
    } catch (const error& cause) {
      failure_->spread(cause, pair_);
      failure_->throw_if_failed();
    }
  }

  std::shared_ptr<group_failure> failure_;
  std::vector<int> pair_;
  communicator ranks_;
  std::vector<std::unique_ptr<gpu_communicator>> gpus_;
  std::atomic<bool> is_connected_{};
};

}  // namespace coll::python
