#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <detail/os/standard_streams.hpp>
#include <detail/state/call_state.hpp>

namespace coll::python {

/// Makes the failure of any of a group's device communicators that of the whole group, on every
/// rank. Any thread may call it.
class group_failure {
 public:
  explicit group_failure(const detail::call_state& host)
      : job_(host.owner()),
        history_(host.shared_history(), &host.history()),
        rank_(host.facts().rank) {}

  [[nodiscard]] detail::call_history& history() const { return *history_; }

  void throw_if_failed() const {
    if (const error* const cause = history_->failure()) throw error(*cause);
  }

  /// `pair` has the group's numbers for the two ranks of the communicator that has failed. It is
  /// empty if that has all the ranks.
  void spread(const error& cause, std::span<const int> pair) const {
    if (history_->failure() != nullptr) return;
    if (pair.empty()) return history_->fail(cause);  // The others have had the same diagnosis.
    std::vector<int> ranks;
    for (const int each : cause.ranks()) ranks.push_back(each == 0 ? pair[0] : pair[1]);
    if (ranks.empty()) ranks.push_back(rank_);
    const detail::fault_report fault{
        .communicator = history_->id(),
        .code = cause.code(),
        .suspect = ranks.front(),
        .is_own_fault = true,  // The pair's histories have been weighed already.
        .text = detail::concat("coll: a send or receive of a CUDA tensor failed between ranks ",
                               pair[0], " and ", pair[1], ", which the pair calls ranks 0 and 1:\n",
                               cause.what()),
        .partner = ranks.back()};
    history_->fail(fault.as_error());
    const std::shared_ptr<detail::job> job = job_.lock();
    if (!job) return;
    job->report(*history_, fault);
    // This process may exit as soon as it has raised the error.
    for (int naps = 0; naps < 1000 && !history_->announced(); ++naps)
      detail::sleep_for(std::chrono::milliseconds(1));
  }

  /// Whether a kernel that has given up is to trap. A rank that aborts keeps its GPU, since it
  /// knows not to use the results. After a trap, PyTorch raises an error of its own that has no
  /// cause, or ends the process. So the cause is printed first, once.
  bool prepare_for_trap() {
    const error& cause = *history_->failure();
    if (cause.code() == errc::aborted && cause.ranks() == std::vector{rank_}) return false;
    std::call_once(printed_, [&] {
      detail::print_without_waiting(detail::concat(
          "coll: rank ", rank_, "'s group has failed. If a call was waiting on its GPU, ",
          "PyTorch will report a CUDA error, of which this is the cause:\n", cause.what()));
    });
    return true;
  }

 private:
  /// This may outlive the group, and must not keep it in the job.
  std::weak_ptr<detail::job> job_;
  std::shared_ptr<detail::call_history> history_;
  int rank_;
  std::once_flag printed_;
};

}  // namespace coll::python
