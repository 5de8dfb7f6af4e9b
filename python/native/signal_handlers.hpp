#pragma once

#include <nanobind/nanobind.h>

#include <csignal>

namespace coll::python {

namespace nb = nanobind;

/// Whether the program has a handler of its own for a signal that is sent to stop a job. Such a
/// handler may make a collective call, as Lightning's do when a job is preempted, and could not
/// wait for that from inside a `direct_call`.
inline bool has_signal_handlers() {
  // The module `signal` wraps this one in conversions that take longer than a small collective.
  static const nb::handle signals = nb::module_::import_("_signal").release();
  static const nb::handle handler_of = nb::getattr(signals, "getsignal").release();
  static const nb::handle usual = nb::getattr(signals, "default_int_handler").release();
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGALRM, SIGUSR1, SIGUSR2}) {
    const nb::object handler = handler_of(number);
    if (!handler.is(usual) && PyCallable_Check(handler.ptr()) != 0) return true;
  }
  return false;
}

}  // namespace coll::python
