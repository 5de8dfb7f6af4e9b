#pragma once

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "../detail/settings.hpp"
#include "../detail/trace.hpp"
#include "rendezvous.hpp"
#include "timeline.hpp"

namespace coll::detail {

/// One rank's events in Chrome's trace format. The rank is a process there, and each of its
/// communicators a thread. Trouble with the file ends the trace with a warning, and not the job.
class trace_file final : public trace_sink {
 public:
  /// Throws std::runtime_error.
  explicit trace_file(const settings& given)
      : file_(given.trace), process_(shown_rank(given, given.rank)), given_(given) {
    pending_ =
        concat(heading("M", "process_name"), R"(,"args":{"name":)",
               quoted(concat("rank ", process_, " (", describe_process(), ")")), "}}",
               heading("M", "process_sort_index"), R"(,"args":{"sort_index":)", process_, "}}");
  }

  ~trace_file() override { flush(); }

  void record(const ledger& book, const trace_event& event) noexcept override {
    const clock::time_point now = clock::now();
    guarded([&] {
      describe_event(book, event, now);
      // A rank that has failed may be killed soon.
      const bool has_failed = book.failure() != nullptr;
      if (pending_.size() < batch_bytes && now < due_ && !has_failed) return;
      due_ = now + std::chrono::seconds(1);
      const bool is_full = pending_.size() > most_bytes;
      write(seconds(is_full ? last_patience : has_failed ? 0.1 : 0), is_full);
    });
  }

  void flush() noexcept override {
    guarded([&] { write(seconds(last_patience), true); });
  }

 private:
  static constexpr std::size_t batch_bytes = 256 * kibibyte;
  static constexpr std::size_t most_bytes = 8 * mebibyte;
  static constexpr double last_patience = 5;

  static int shown_rank(const settings& given, int rank) {
    return given.outer_ranks.empty() ? rank : given.outer_ranks[static_cast<std::size_t>(rank)];
  }

  static std::string quoted(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  static std::string microseconds(clock::duration time) {
    const auto total = larger<std::int64_t>(0, std::chrono::nanoseconds(time).count());
    return concat(total / 1000, ".", std::to_string(1000 + total % 1000).substr(1));
  }

  template <class Step>
  void guarded(const Step& step) noexcept {
    if (::getpid() != owner_) return;  // A forked child.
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

  void write(seconds patience, bool is_needed) {
    if (pending_.empty() || file_.append(pending_, patience)) return pending_.clear();
    if (is_needed) throw std::runtime_error("another process keeps it locked");
  }

  [[nodiscard]] std::string heading(const char* phase, std::string_view name) const {
    return concat(",\n{\"ph\":\"", phase, R"(","name":)", quoted(name), R"(,"pid":)", process_);
  }

  [[nodiscard]] std::string time(clock::time_point when) const {
    return concat(R"(,"ts":)", microseconds(when - origin_));
  }

  /// Perfetto wants a thread's number to be its own across processes.
  std::string lane(const ledger& book) {
    const std::uint64_t key = mix(mix(book.id(), given_.name), static_cast<unsigned>(process_));
    std::string field = concat(R"(,"tid":)", key >> 34 | 1U << 30);
    if (lanes_.insert(key).second) {
      pending_ += concat(heading("M", "thread_name"), field, R"(,"args":{"name":)",
                         quoted(book.name()), "}}");
    }
    return field;
  }

  /// Names one rank's part in one collective, for the arrows from it.
  [[nodiscard]] std::string flow(const ledger& book, std::uint64_t number, int shown) const {
    const std::uint64_t call = mix(mix(book.id(), given_.name), number);
    return concat(R"(,"bind_id":)", mix(call, static_cast<unsigned>(shown)) >> 12);
  }

  void describe_event(const ledger& book, const trace_event& event, clock::time_point end) {
    using enum trace_event::kind;
    const std::string where = concat(R"(,"cat":"coll")", lane(book));
    const std::string length = concat(R"(,"dur":)", microseconds(end - event.start));
    const error* const failure = book.failure();
    if (event.is == wait_for_data || event.is == wait_for_link) {
      const int peer = shown_rank(given_, book.members()[static_cast<std::size_t>(event.peer)]);
      pending_ += concat(heading("X", concat("waiting for rank ", peer)), where, time(event.start),
                         length, R"(,"args":{"peer":)", peer, "}}");
      if (event.is == wait_for_link || failure != nullptr) return;
      // An arrow must end in a slice that starts after its source does.
      pending_ += concat(heading("X", concat("heard from rank ", peer)), where, time(end),
                         R"(,"dur":0)", flow(book, event.number, peer), R"(,"flow_in":true})");
      return;
    }
    const std::string_view name = event.made.kind->collective;
    const std::string details =
        concat(R"(,"args":{"call":)", quoted(describe(event.made)), R"(,"location":)",
               quoted(locate(event.made)),
               event.is == collective ? concat(R"(,"number":)", event.number) : "",
               failure != nullptr ? concat(R"(,"error":)", quoted(failure->what())) : "", "}}");
    if (event.is == collective) {
      pending_ += concat(heading("X", name), where, time(event.start), length,
                         flow(book, event.number, process_), R"(,"flow_out":true)", details);
      return;
    }
    // These may overlap, so each is a pair of asynchronous events.
    const std::string title =
        concat(name, name == "send" ? " to rank " : " from rank ",
               shown_rank(given_, book.members()[static_cast<std::size_t>(event.made.root)]));
    const std::string id =
        concat(R"(,"id2":{"local":")", mix(++transfers_, given_.name) >> 12, "\"}");
    pending_ += concat(heading("b", title), where, id, time(event.start), details,
                       heading("e", title), where, id, time(end), "}");
  }

  timeline file_;
  int process_;
  settings given_;
  pid_t owner_ = ::getpid();
  /// The file's origin on the steady clock, so that setting the time bends no event.
  clock::time_point origin_ = clock::now() - std::chrono::duration_cast<clock::duration>(
                                                 std::chrono::system_clock::now() - file_.origin());
  std::mutex mutex_;
  std::string pending_;
  std::set<std::uint64_t> lanes_;
  std::uint64_t transfers_ = 0;
  clock::time_point due_;
  bool is_broken_ = false;
};

/// Null if no trace is wanted. Throws std::runtime_error.
inline std::shared_ptr<trace_sink> open_trace(const settings& given) {
  if (given.trace.empty()) return nullptr;
  try {
    return std::make_shared<trace_file>(given);
  } catch (const std::runtime_error& failure) {
    throw std::runtime_error(
        concat("the trace (COLL_TRACE) cannot go to \"", given.trace, "\": ", failure.what()));
  }
}

}  // namespace coll::detail
