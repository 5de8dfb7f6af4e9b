// coll._native: a communicator that takes addresses and names. It knows nothing of PyTorch.
// python/coll/_native.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <detail/host/task.hpp>
#include <detail/state/call_state.hpp>

#include "arguments.hpp"
#include "errors.hpp"
#include "forms.hpp"
#include "shared_communicator.hpp"
#include "store_channel.hpp"

namespace coll::python {
namespace {

using detail::concat;
using detail::seconds;

class running_call {
 public:
  running_call(nb::object memory, request started)
      : memory_(std::move(memory)), request_(std::move(started)) {}
  running_call(running_call&&) = default;
  running_call& operator=(running_call&&) = delete;

  ~running_call() {
    if (detail::access::work(request_) == nullptr || is_done()) return;
    const nb::gil_scoped_release unlocked;
    request_ = {};
  }

  [[nodiscard]] bool is_done() const { return !work().is_running(); }

  /// The call runs on another thread, so this one is free to answer Ctrl-C.
  bool wait(double limit) {
    const detail::clock::time_point start = detail::clock::now();
    while (!is_done()) {
      const double left = limit - seconds(detail::clock::now() - start).count();
      if (left <= 0) return false;
      {
        const nb::gil_scoped_release unlocked;
        work().wait_for({0, static_cast<long>(std::min(left, 0.05) * 1e9)});
      }
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    request_.wait();
    return true;
  }

 private:
  [[nodiscard]] detail::task& work() const {
    return static_cast<detail::task&>(*detail::access::work(request_));
  }

  nb::object memory_;  // First, so that it outlives the request, which waits when it is dropped.
  request request_;
};

class queued_collective final : public detail::deferred_call {
 public:
  queued_collective(detail::host_engine& engine, const detail::host_form& type,
                    const detail::arguments& given, detail::call_site where, seconds timeout)
      : engine_(engine),
        type_(type),
        given_(given, type.form.element),
        where_(where),
        timeout_(timeout) {}

  void run() override {
    std::byte stateless_operator{};
    engine_.run({type_, given_.view(), &stateless_operator, where_, timeout_, true});
  }

 private:
  detail::host_engine& engine_;
  const detail::host_form& type_;
  detail::kept_arguments given_;
  detail::call_site where_;
  seconds timeout_;
};

/// The GIL guards it.
class group {
 public:
  group(nb::handle channel, int rank, std::vector<int> outer_ranks, const std::string& name,
        double timeout)
      : comm_(python_channel(channel).connect(rank, std::move(outer_ranks), name,
                                              {.timeout = seconds(timeout)})) {}

  running_call start(std::string_view collective, std::string_view type, std::string_view op,
                     const buffer& input, const buffer& output, int root,
                     std::optional<double> timeout, const place& where, nb::object memory) {
    const detail::host_form* const form = find_form(collective, type, op);
    if (form == nullptr) {
      refuse(concat("asked ", collective, " for ", op.empty() ? "tensors" : op, " of ", type,
                    ", which coll does not have"),
             where);
    }
    const detail::arguments given{side_of(input), side_of(output), root};
    return {std::move(memory), engine().defer(std::make_unique<queued_collective>(
                                   engine(), *form, given, site_of(where),
                                   timeout ? seconds(*timeout) : engine().timeout()))};
  }

  running_call transfer(bool sends, std::string_view type, const buffer& data, int peer, int tag,
                        const place& where, nb::object memory) {
    const detail::call_kind* const kind = find_transfer(sends, type);
    if (kind == nullptr) refuse(concat("passed a tensor of ", type), where);
    if (peer == no_rank) refuse(concat("passed peer ", peer), where);
    const detail::arguments::side side = side_of(data);
    const detail::p2p_message none;
    const detail::p2p_message own =
        detail::make_transfer(*kind, side.data, side.size, peer, tag, site_of(where));
    return {std::move(memory),
            engine().start_exchange(sends ? own : none, sends ? none : own, engine().timeout())};
  }

  [[noreturn]] void refuse(std::string_view what, const place& where) {
    python::refuse(engine(), what, where);
  }

  nb::capsule share() { return shared_communicator::share(comm_); }

  void abort(std::string_view why) {
    if (comm_) comm_->abort(why);
  }

  void release() {
    std::optional<communicator> last = std::exchange(comm_, std::nullopt);
    const nb::gil_scoped_release unlocked;
    last.reset();
  }

 private:
  detail::host_engine& engine() {
    if (!comm_) throw_destroyed();
    return detail::access::context(*comm_);
  }

  std::optional<communicator> comm_;
};

}  // namespace

void define(nb::module_& native) {
  // PyTorch keeps its groups until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  nb::class_<running_call>(native, "Call")
      .def("is_done", &running_call::is_done)
      .def("wait", &running_call::wait);
  nb::class_<group>(native, "Communicator")
      .def(nb::init<nb::handle, int, std::vector<int>, const std::string&, double>())
      .def("start", &group::start, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg())
      .def("transfer", &group::transfer)
      .def("refuse", &group::refuse)
      .def("share", &group::share)
      .def("abort", &group::abort)
      .def("release", &group::release);
}

}  // namespace coll::python

NB_MODULE(_native, native) { coll::python::define(native); }
