#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <utility>

#include <coll/communicator.hpp>
#include <detail/host/task.hpp>

namespace coll::python {

namespace nb = nanobind;

/// A call that another thread runs, and the Python objects that own its buffers.
class running_call {
 public:
  running_call(nb::object memory, request started)
      : memory_(std::move(memory)), request_(std::move(started)) {}
  running_call(running_call&&) = default;
  running_call& operator=(running_call&&) = delete;

  ~running_call() {
    if (is_done()) return;
    const nb::gil_scoped_release unlocked;
    request_ = {};
  }

  [[nodiscard]] bool is_done() const { return !detail::request_access::is_running(request_); }

  /// Waits in short stretches, between which Python's signal handlers run.
  bool wait(double limit) {
    const detail::clock::time_point start = detail::clock::now();
    while (!is_done()) {
      const double left = limit - detail::seconds(detail::clock::now() - start).count();
      if (left <= 0) return false;
      // With the GIL held, no other thread can destroy the communicator under these three.
      work().note_poll();
      work().hand_over();
      if (work().is_stranded()) work().await();
      {
        const nb::gil_scoped_release unlocked;
        work().wait_for({0, static_cast<long>(std::min(left, 0.05) * 1e9)});
      }
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    request_.wait();
    return true;
  }

  /// Of a receive that has finished.
  int source() { return request_.status().source; }

 private:
  [[nodiscard]] detail::task& work() const {
    return static_cast<detail::task&>(*detail::request_access::work(request_));
  }

  nb::object memory_;  // First, so that it outlives the request, which waits when it is dropped.
  request request_;
};

}  // namespace coll::python
