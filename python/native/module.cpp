// coll._native: a communicator that takes addresses and names. It has none of PyTorch's code.
// python/coll/_native.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <string>
#include <vector>

#include "group.hpp"
#include "shortcut.hpp"
#include "signal_handlers.hpp"

namespace coll::python {
namespace {

nb::list split_blocks(const gathered_bytes& all) {
  nb::list blocks;
  const std::byte* next = all.bytes.data();
  for (const std::size_t count : all.counts) {
    blocks.append(nb::bytearray(next, count));
    next += count;
  }
  return blocks;
}

}  // namespace

void define(nb::module_& native) {
  // PyTorch keeps its groups until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  const nb::class_<detail::host_form> form(native, "Form");
  native.def("find_form", &find_form, nb::rv_policy::reference);
  nb::class_<gathered_bytes>(native, "Gathered").def(nb::init<>()).def("blocks", &split_blocks);
  nb::class_<running_call>(native, "Call")
      .def("is_done", &running_call::is_done)
      .def("wait", &running_call::wait)
      .def("source", &running_call::source);
  nb::class_<group>(native, "Communicator")
      .def(nb::init<nb::handle, int, std::vector<int>, const std::string&, double>())
      .def("try_run", &group::try_run)
      .def("start", &group::start)
      .def("start_gather", &group::start_gather)
      .def("transfer", &group::transfer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("await_direct_call", &group::await_direct_call)
      .def("refuse", &group::refuse)
      .def("share", &group::share)
      .def("abort", &group::abort)
      .def("release", &group::release);
  native.def("has_signal_handlers", &has_signal_handlers);
  nb::class_<shortcut>(native, "Shortcut")
      .def(nb::init<nb::handle, nb::object, nb::object, nb::object>(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg().none())
      .def("allreduce", &shortcut::all_reduce)
      .def("allreduce", &shortcut::pass_on)
      .def("calls", &shortcut::calls);
}

}  // namespace coll::python

NB_MODULE(_native, native) { coll::python::define(native); }
