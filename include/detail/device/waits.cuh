#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernel_log.cuh"
#include "layout.cuh"

namespace coll::detail::device {

/// How a thread block waits for its peers, and gives up. It lives in shared memory.
///
/// A failure never changes which barriers a thread reaches: it only makes the threads skip their
/// loads and stores, until the block next votes.
class block_waits {
 public:
  /// By one thread. `messages` is null unless the call is point-to-point; then it has each link's
  /// current message.
  __device__ void begin(const kernel_context& context, const call_record* const* messages) {
    status_ = context.status;
    log_ = context.log;
    messages_ = messages;
    failure_ = 0;
  }

  [[nodiscard]] __device__ bool has_failed() { return load_relaxed(failure_) != 0; }

  /// Fails the call for a reason that the watcher is to explain, or for one that it knows.
  __device__ void fail(std::uint32_t what, int link) {
    store_relaxed(failure_, what << 16 | static_cast<std::uint32_t>(link));
  }
  __device__ void give_up() { fail(status_page::stopped, 0); }

  /// Polls until `ready()`, which may change `link`. False if the call has failed instead.
  template <class Ready>
  __device__ bool await(const int& link, Ready ready) {
    int gone = -1;  // A link whose peer had sent its all before the latest poll.
    COLL_DETAIL_ROLLED
    for (unsigned polls = 1; !ready(); ++polls) {
      if (link == gone) {
        fail(status_page::peer_gone, link);
        return false;
      }
      __nanosleep(polls < polls_to_stall ? 20 : 1000);
      if (polls % polls_per_look != 0) continue;
      if (has_failed()) return false;
      if (load_relaxed(status_->stop) != 0) {
        give_up();
        return false;
      }
      if (polls >= polls_to_stall) report_stall(link, (polls - polls_to_stall) / polls_per_look);
      // Pairs with the watcher's release, which comes after the peer's last message.
      if (load_acquire(status_->gone[peer_of(link)]) != 0) gone = link;
    }
    return true;
  }

  /// By the whole block, once it has failed: tells the watcher why, which stops the other blocks.
  __device__ void report_failure(const kernel_context& context, const kernel_call& made) {
    const std::uint32_t what = failure_ >> 16;
    const std::uint32_t link = failure_ & 0xFFFFU;
    copy_words(log_->entries, status_->log, threadIdx.x, blockDim.x);
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (what != status_page::stopped) {
      if (what != status_page::overlap) describe_message(static_cast<int>(link));
      store_relaxed(status_->fault, with_flag(link | mark_of(made.record) << 16, what));
      store_release(status_->stop, 1U);  // Pairs with the acquire in the watcher.
    }
    if (!context.traps) return;
    // Nothing can be asked of the device afterwards, so the host must have its error first.
    while (load_relaxed(status_->diagnosed) == 0) __nanosleep(10'000);
    if (load_relaxed(status_->diagnosed) == status_page::may_trap) __trap();
  }

 private:
  /// Between two looks at the status page, which is across the bus.
  static constexpr unsigned polls_per_look = 256;
  /// A few hundred microseconds, before which a wait is not worth telling the host of.
  static constexpr unsigned polls_to_stall = 4 * polls_per_look;

  /// The log goes an entry at a time, newest first, so that a stall delays no message by much; and
  /// then again now and then, in case block 0 had not yet logged this call.
  __device__ void report_stall(int link, unsigned looks) {
    const unsigned age = looks % (8 * call_log::depth);
    if (age == 0) {
      describe_message(link);
      copy_words(log_->entries.transfer, status_->log.transfer);
    }
    if (age < call_log::depth) {
      const auto at =
          static_cast<unsigned>((load_relaxed(log_->collectives) - age) % call_log::depth);
      copy_words(log_->entries.collectives[at], status_->log.collectives[at]);
    }
    store_relaxed(status_->stall,
                  with_flag(static_cast<std::uint32_t>(link), status_page::waiting));
  }

  __device__ void describe_message(int link) {
    if (messages_ != nullptr)
      copy_words(*const_cast<call_record*>(messages_[link]), status_->messages[link]);
  }

  status_page* status_;
  device_log* log_;
  const call_record* const* messages_;
  std::uint32_t failure_;  ///< 0, or its kind and its link.
};

}  // namespace coll::detail::device
