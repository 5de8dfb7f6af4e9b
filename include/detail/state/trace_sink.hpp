#pragma once

#include <chrono>
#include <cstdint>

#include "../base/immovable.hpp"
#include "call_history.hpp"
#include "deadline.hpp"
#include "signature.hpp"

// What the calls tell COLL_TRACE. The file is written by trace/trace_writer.hpp.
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
class trace_sink : immovable {
 public:
  virtual ~trace_sink() = default;

  /// The event ends now.
  virtual void record(const call_history& history, const trace_event& event) noexcept = 0;
  virtual void flush() noexcept = 0;
};

/// Records the collective that a communicator enters while this lives, if there is a sink.
class traced_call : immovable {
 public:
  traced_call(trace_sink* sink, const call_history& history) : sink_(sink), history_(history) {
    if (sink_ == nullptr) return;
    number_ = history.calls() + 1;
    start_ = clock::now();
  }

  ~traced_call() {
    if (sink_ == nullptr || history_.calls() != number_) return;
    sink_->record(history_, {trace_event::kind::collective, start_, number_, history_.latest()});
  }

 private:
  trace_sink* sink_;
  const call_history& history_;
  std::uint64_t number_ = 0;
  clock::time_point start_;
};

/// Records a wait within a collective that lasts as long as this does, if there is a sink.
class traced_wait : immovable {
 public:
  traced_wait(trace_sink* sink, const call_history& history, trace_event::kind is, int peer)
      : sink_(sink), history_(history), is_(is), peer_(peer) {
    if (sink_ != nullptr) start_ = clock::now();
  }

  ~traced_wait() {
    if (sink_ == nullptr || clock::now() - start_ < shortest) return;
    sink_->record(history_, {is_, start_, history_.calls(), {}, peer_});
  }

 private:
  /// A long call has a shorter wait for each of its messages.
  static constexpr std::chrono::microseconds shortest{50};

  trace_sink* sink_;
  const call_history& history_;
  trace_event::kind is_;
  int peer_;
  clock::time_point start_;
};

}  // namespace coll::detail
