#pragma once

#include <chrono>
#include <cstdint>

#include "deadline.hpp"
#include "ledger.hpp"
#include "signature.hpp"

// What the calls tell COLL_TRACE. The file is written by net/trace_file.hpp.
namespace coll::detail {

struct trace_event {
  enum class kind : std::uint8_t {
    collective,
    transfer,
    wait_for_data,  ///< Within a collective, as is the next.
    wait_for_link,  ///< To open, or to have room.
  };

  kind is{};
  clock::time_point start;
  std::uint64_t number = 0;  ///< Of the collective.
  call made{};               ///< Unless it is a wait.
  int peer = -1;             ///< If it is, in the communicator's numbers.
};

/// Any thread may call it.
class trace_sink {
 public:
  trace_sink() = default;
  trace_sink(const trace_sink&) = delete;
  trace_sink& operator=(const trace_sink&) = delete;
  virtual ~trace_sink() = default;

  /// The event ends now.
  virtual void record(const ledger& book, const trace_event& event) noexcept = 0;
  virtual void flush() noexcept = 0;
};

/// Records the collective that a communicator enters while this lives, if there is a sink.
class traced_call {
 public:
  traced_call(trace_sink* sink, const ledger& book) : sink_(sink), book_(book) {
    if (sink_ == nullptr) return;
    number_ = book.calls() + 1;
    start_ = clock::now();
  }
  traced_call(const traced_call&) = delete;
  traced_call& operator=(const traced_call&) = delete;

  ~traced_call() {
    if (sink_ == nullptr || book_.calls() != number_) return;
    sink_->record(book_, {trace_event::kind::collective, start_, number_, book_.latest()});
  }

 private:
  trace_sink* sink_;
  const ledger& book_;
  std::uint64_t number_ = 0;
  clock::time_point start_;
};

/// Records a wait within a collective that lasts as long as this does, if there is a sink.
class traced_wait {
 public:
  traced_wait(trace_sink* sink, const ledger& book, trace_event::kind is, int peer)
      : sink_(sink), book_(book), is_(is), peer_(peer) {
    if (sink_ != nullptr) start_ = clock::now();
  }
  traced_wait(const traced_wait&) = delete;
  traced_wait& operator=(const traced_wait&) = delete;

  ~traced_wait() {
    if (sink_ == nullptr || clock::now() - start_ < shortest) return;
    sink_->record(book_, {is_, start_, book_.calls(), {}, peer_});
  }

 private:
  /// A long call has a shorter wait for each of its messages.
  static constexpr std::chrono::microseconds shortest{50};

  trace_sink* sink_;
  const ledger& book_;
  trace_event::kind is_;
  int peer_;
  clock::time_point start_;
};

}  // namespace coll::detail
