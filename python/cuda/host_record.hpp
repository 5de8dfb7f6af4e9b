#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include <coll/communicator.hpp>
#include <detail/state/call_state.hpp>

// A group's CPU and CUDA calls run on different communicators, so ranks that disagree on a call's
// device would each wait until the deadline. To make that a mismatch, every CUDA call is also put
// on record on the host communicator: a collective as an entry in its history, with no message, and
// a send or a receive as an empty one.
namespace coll::python {

/// The entries that a group's CUDA collectives have in the host's history.
///
/// That history is short, and a program enqueues calls far ahead of its GPU. So this keeps more of
/// them, and shows the monitor those that the GPU is at.
class recorded_collectives {
 public:
  void add(const detail::recorded_call& entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_back(entry);
    if (entries_.size() <= depth) return;
    entries_.pop_front();
    ++dropped_;
  }

  /// The host's recent calls, and before them the entries up to the GPU's current call. The first
  /// entry is for the set-up, so that of the GPU's call #n is at n, unless graphs have been used.
  std::vector<detail::recorded_call> with_recent(const detail::call_history& host,
                                                 const detail::call_history& gpu) const {
    std::vector<detail::recorded_call> calls = host.recent();
    const std::vector<detail::recorded_call> begun = gpu.executed();
    if (calls.empty() || begun.empty()) return calls;
    const std::uint64_t current = begun.back().number;
    const std::lock_guard lock(mutex_);
    const std::uint64_t first = std::max(current - std::min(current, shown), dropped_);
    for (std::uint64_t end = std::min(current + 1, dropped_ + entries_.size()); end > first;
         --end) {
      const detail::recorded_call& entry = entries_[end - 1 - dropped_];
      if (entry.number < calls.front().number) calls.insert(calls.begin(), entry);
    }
    return calls;
  }

 private:
  /// More than the launches that CUDA queues before it blocks the caller.
  static constexpr std::size_t depth = 4096;
  /// More than the calls that a GPU can finish without hearing from a peer.
  static constexpr std::uint64_t shown = 16;

  mutable std::mutex mutex_;
  std::deque<detail::recorded_call> entries_;
  std::uint64_t dropped_ = 0;
};

constexpr detail::call_kind transfer_on_cuda(std::string_view name) {
  detail::call_kind kind = detail::hashed({.type = "CUDA tensor", .element_size = 1});
  kind.collective = name;
  kind.counted = detail::counting::tagged;
  return kind;
}

/// Puts CUDA calls on record on the host communicator. The GIL guards it.
class host_record {
 public:
  /// For the call that makes the ranks set up their GPUs.
  void add_set_up(detail::host_engine& host, detail::call_site where) {
    static constexpr detail::call_kind kind = detail::hashed({.collective = "first use of CUDA"});
    add_entry(host, {.kind = &kind, .line = where.line, .file = where.file});
  }

  void add_collective(detail::host_engine& host, const detail::call_form& form, std::size_t count,
                      int root, detail::call_site where) {
    add_entry(host, {.kind = &kind_on_cuda(form),
                     .count = form.rules.uneven ? 0 : count,
                     .root = root,
                     .line = where.line,
                     .file = where.file});
  }

  void add_transfer(detail::host_engine& host, bool sends, int peer, int tag,
                    detail::seconds timeout, detail::call_site where) {
    static constexpr detail::call_kind send = transfer_on_cuda("send");
    static constexpr detail::call_kind receive = transfer_on_cuda("recv");
    const detail::p2p_message none;
    const detail::p2p_message own =
        detail::make_transfer(sends ? send : receive, nullptr, 0, peer, tag, where);
    keep(host.start_exchange(sends ? own : none, sends ? none : own, timeout));
  }

  /// Has the monitor compare the calls that `gpu` is at, and not only the latest.
  void follow(detail::call_history& host, std::shared_ptr<const detail::call_history> gpu) const {
    host.set_executed([&host, gpu = std::move(gpu), entries = entries_] {
      return entries->with_recent(host, *gpu);
    });
  }

  /// The requests that may be unfinished. Dropping one waits for it.
  std::list<request> take_requests() { return std::exchange(requests_, {}); }

 private:
  /// It takes its turn after the CPU collectives that are still running.
  class queued_entry final : public detail::deferred_call {
   public:
    queued_entry(detail::call_state& state, const detail::call& made,
                 std::shared_ptr<recorded_collectives> entries)
        : state_(state), made_(made), entries_(std::move(entries)) {}

    void run() override {
      state_.claim(made_);
      const detail::call_claim claimed(state_);
      const std::uint64_t hash = state_.history().record(made_, made_.hash());
      entries_->add({state_.history().calls(), hash, made_});
    }

   private:
    detail::call_state& state_;
    detail::call made_;
    std::shared_ptr<recorded_collectives> entries_;
  };

  /// Shown as in "all_reduce<float32, sum, CUDA>". Histories point to it, so it is never freed.
  static const detail::call_kind& kind_on_cuda(const detail::call_form& form) {
    static auto& kinds = *new std::map<const detail::call_form*, detail::call_kind>;
    if (const auto found = kinds.find(&form); found != kinds.end()) return found->second;
    detail::call_kind kind = form.kind;
    kind.algorithm = "CUDA";
    if (form.rules.uneven) kind.counted = detail::counting::none;
    return kinds[&form] = detail::hashed(kind);
  }

  void add_entry(detail::host_engine& host, const detail::call& made) {
    keep(host.defer(std::make_unique<queued_entry>(host.state(), made, entries_)));
  }

  /// A request that fails has failed the communicator, which is where callers look.
  void keep(request started) {
    requests_.push_back(std::move(started));
    if (requests_.size() <= limit_) return;
    requests_.remove_if(
        [](const request& each) { return !detail::request_access::is_running(each); });
    limit_ = 2 * requests_.size() + 8;
  }

  std::shared_ptr<recorded_collectives> entries_ = std::make_shared<recorded_collectives>();
  std::list<request> requests_;
  std::size_t limit_ = 0;
};

}  // namespace coll::python
