#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <utility>

#include <detail/state/call_state.hpp>

#include "queued_calls.hpp"

namespace coll::python {

namespace nb = nanobind;

/// A collective that runs on the caller's own thread, which has taken the communicator's turn. That
/// saves waking another. If it stalls, Python's signal handlers run from inside it.
class direct_call : detail::immovable {
 public:
  explicit direct_call(call_terms terms) : terms_(terms), outer_(std::exchange(innermost, this)) {}

  ~direct_call() {
    innermost = outer_;
    terms_.engine.end_turn();
  }

  void run(const detail::host_form& form, const detail::arguments& given) {
    try {
      const nb::gil_scoped_release unlocked;
      terms_.run(form, given);
    } catch (const error&) {
      if (!raised_) throw;
    }
    if (raised_) std::rethrow_exception(raised_);
  }

  /// Whether the calling thread is in a signal handler that has interrupted this call.
  [[nodiscard]] bool is_interrupted() const {
    const direct_call* each = innermost;
    while (each != nullptr && each != this) each = each->outer_;
    return each != nullptr;
  }

  /// For call_state::set_interrupt_check(). A handler that raises aborts the communicator.
  static void check_signals() {
    direct_call* const call = innermost;
    if (call == nullptr || call->raised_) return;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() == 0) return;
    const nb::python_error raised;
    call->raised_ = std::make_exception_ptr(raised);
    const nb::str name(raised.type().attr("__name__"));
    call->terms_.engine.abort(detail::concat("its wait ended in ", name.c_str()));
  }

 private:
  static inline thread_local direct_call* innermost = nullptr;

  call_terms terms_;
  direct_call* outer_;
  std::exception_ptr raised_;
};

}  // namespace coll::python
