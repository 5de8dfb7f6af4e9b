#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "../base/int_map.hpp"
#include "../base/json_string.hpp"
#include "../config/settings.hpp"
#include "../os/machine.hpp"
#include "../state/trace_sink.hpp"
#include "trace_file.hpp"

namespace coll::detail {

/// One rank's events in Chrome's trace format. The rank is a process there, and each of its
/// communicators a thread. Trouble with the file ends the trace with a warning, and not the job.
template <class = void>
class trace_writer final : public trace_sink {
 public:
  /// Throws std::runtime_error.
  explicit trace_writer(const settings& given)
      : file_(given.trace), process_(shown_rank(given, given.rank)), given_(given) {
    pending_ =
        concat(heading("M", "process_name"), R"(,"args":{"name":)",
               json_string(concat("rank ", process_, " (", describe_process(), ")")), "}}",
               heading("M", "process_sort_index"), R"(,"args":{"sort_index":)", process_, "}}");
  }

  ~trace_writer() override { flush(); }

  void record(const call_history& history, const trace_event& event) noexcept override {
    const clock::time_point now = clock::now();
    guarded([&] {
      describe_event(history, event, now);
      // A rank that has failed may be killed soon.
      const bool has_failed = history.failure() != nullptr;
      if (pending_.size() < batch_bytes && now < due_ && !has_failed) return;
      due_ = now + std::chrono::seconds(1);
      const bool is_full = pending_.size() > most_bytes;
      write(seconds(is_full ? last_timeout : has_failed ? 0.1 : 0), is_full);
    });
  }

  void flush() noexcept override {
    guarded([&] { write(seconds(last_timeout), true); });
  }

 private:
  static constexpr std::size_t batch_bytes = 256 * kibibyte;
  static constexpr std::size_t most_bytes = 8 * mebibyte;
  static constexpr double last_timeout = 5;

  static int shown_rank(const settings& given, int rank) {
    return given.outer_ranks.empty() ? rank : given.outer_ranks[static_cast<std::size_t>(rank)];
  }

  static std::string microseconds(clock::duration time) {
    const auto total = larger<std::int64_t>(0, std::chrono::nanoseconds(time).count());
    return concat(total / 1000, ".", concat(1000 + total % 1000).substr(1));
  }

  template <class Step>
  void guarded(const Step& step) noexcept {
    if (process_id() != owner_) return;  // A forked child.
    const std::lock_guard lock(mutex_);
    try {
      if (!is_broken_) step();
    } catch (const std::exception& failure) {
      is_broken_ = true;
      if (given_.log == log_level::error) return;
      std::fprintf(stderr, "coll: warning: rank %d stops writing its trace to %s: %s\n", process_,
                   given_.trace.c_str(), failure.what());
    }
  }

  void write(seconds timeout, bool is_needed) {
    if (pending_.empty() || file_.append(pending_, timeout)) return pending_.clear();
    if (is_needed) throw std::runtime_error("another process keeps it locked");
  }

  [[nodiscard]] std::string heading(const char* phase, std::string_view name) const {
    return concat(",\n{\"ph\":\"", phase, R"(","name":)", json_string(name), R"(,"pid":)",
                  process_);
  }

  [[nodiscard]] std::string time(clock::time_point when) const {
    return concat(R"(,"ts":)", microseconds(when - origin_));
  }

  /// Perfetto wants a thread's number to be its own across processes.
  std::string track(const call_history& history) {
    const std::uint64_t key = mix(mix(history.id(), given_.name), static_cast<unsigned>(process_));
    std::string field = concat(R"(,"tid":)", key >> 34 | 1U << 30);
    if (!std::exchange(named_tracks_[key], true)) {
      pending_ += concat(heading("M", "thread_name"), field, R"(,"args":{"name":)",
                         json_string(history.name()), "}}");
    }
    return field;
  }

  /// Names one rank's part in one collective, for the arrows from it.
  [[nodiscard]] std::string flow(const call_history& history, std::uint64_t number,
                                 int shown) const {
    const std::uint64_t call = mix(mix(history.id(), given_.name), number);
    return concat(R"(,"bind_id":)", mix(call, static_cast<unsigned>(shown)) >> 12);
  }

  void describe_event(const call_history& history, const trace_event& event,
                      clock::time_point end) {
    using enum trace_event::kind;
    const std::string where = concat(R"(,"cat":"coll")", track(history));
    const std::string length = concat(R"(,"dur":)", microseconds(end - event.start));
    const error* const failure = history.failure();
    if (event.is == wait_for_data || event.is == wait_for_link) {
      const int peer = shown_rank(given_, history.members()[static_cast<std::size_t>(event.peer)]);
      pending_ += concat(heading("X", concat("waiting for rank ", peer)), where, time(event.start),
                         length, R"(,"args":{"peer":)", peer, "}}");
      if (event.is == wait_for_link || failure != nullptr) return;
      // An arrow must end in a slice that starts after its source does.
      pending_ += concat(heading("X", concat("heard from rank ", peer)), where, time(end),
                         R"(,"dur":0)", flow(history, event.number, peer), R"(,"flow_in":true})");
      return;
    }
    const std::string_view name = event.made.kind->collective;
    const std::string details = concat(
        R"(,"args":{"call":)", json_string(describe(event.made)), R"(,"location":)",
        json_string(locate(event.made)),
        event.is == collective ? concat(R"(,"number":)", event.number) : "",
        failure != nullptr ? concat(R"(,"error":)", json_string(failure->what())) : "", "}}");
    if (event.is == collective) {
      pending_ += concat(heading("X", name), where, time(event.start), length,
                         flow(history, event.number, process_), R"(,"flow_out":true)", details);
      return;
    }
    // These may overlap, so each is a pair of asynchronous events.
    const bool is_internal = (event.made.digest & p2p_flag::internal) != 0;
    const char* const way = is_internal      ? " with rank "
                            : name == "send" ? " to rank "
                                             : " from rank ";
    const std::string title =
        concat(name, way,
               shown_rank(given_, history.members()[static_cast<std::size_t>(event.made.root)]));
    const std::string id =
        concat(R"(,"id2":{"local":")", mix(++transfers_, given_.name) >> 12, "\"}");
    pending_ += concat(heading("b", title), where, id, time(event.start), details,
                       heading("e", title), where, id, time(end), "}");
  }

  trace_file<> file_;
  int process_;
  settings given_;
  int owner_ = process_id();
  /// The file's origin on the steady clock, so that setting the time bends no event.
  clock::time_point origin_ = clock::now() - std::chrono::duration_cast<clock::duration>(
                                                 std::chrono::system_clock::now() - file_.origin());
  std::mutex mutex_;
  std::string pending_;
  int_map<std::uint64_t, bool> named_tracks_;
  std::uint64_t transfers_ = 0;
  clock::time_point due_;
  bool is_broken_ = false;
};

/// Null if no trace is wanted. Throws std::runtime_error.
template <class = void>
std::shared_ptr<trace_sink> open_trace(const settings& given) {
  if (given.trace.empty()) return nullptr;
  try {
    return std::shared_ptr<trace_sink>(new trace_writer<>(given));
  } catch (const std::runtime_error& failure) {
    throw std::runtime_error(
        concat("the trace (COLL_TRACE) cannot go to \"", given.trace, "\": ", failure.what()));
  }
}

}  // namespace coll::detail
