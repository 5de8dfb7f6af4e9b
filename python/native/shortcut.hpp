#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "arguments.hpp"
#include "group.hpp"
#include "signal_handlers.hpp"

namespace coll::python {

namespace nb = nanobind;

/// Stands in for a group's method `allreduce`, and itself makes the commonest blocking call: that
/// of one plain CPU tensor. In Python these checks would take several times as long as the
/// collective.
///
/// It reads PyTorch's objects only by their Python attributes. It leaves anything unusual, and any
/// refusal, to the method.
class shortcut {
 public:
  /// `known` is the module coll._shortcut. For a whole group, `finished` makes a call's result. For
  /// a backend it is None.
  shortcut(nb::handle known, nb::object member, nb::object method, nb::object finished)
      : member_(std::move(member)),
        method_(std::move(method)),
        finished_(std::move(finished)),
        group_(nb::cast<group&>(member_.attr("communicator"))),
        staged_(member_.attr("host").attr("staged")),
        options_type_(known.attr("AllreduceOptions")),
        tensor_type_(known.attr("Tensor")),
        strided_(known.attr("strided")),
        no_timeout_(known.attr("NO_TIMEOUT")),
        profiler_(known.attr("profiler")),
        own_files_(known.attr("own_files")),
        find_caller_(known.attr("find_caller")),
        forms_(nb::cast<form_table>(known.attr("FORMS"))) {}

  nb::object all_reduce(nb::handle tensors, nb::handle options) {
    if (!try_all_reduce(tensors, options)) return method_(tensors, options);
    ++calls_;
    return is_backend() ? nb::none() : finished_(tensors);
  }

  /// For the method's other forms.
  [[nodiscard]] nb::object pass_on(const nb::args& given, const nb::kwargs& named) const {
    return method_(*given, **named);
  }

  [[nodiscard]] std::size_t calls() const { return calls_; }

 private:
  template <class Value>
  using table = std::vector<std::pair<nb::object, Value>>;
  using form_table = table<table<const detail::host_form*>>;  ///< By operator, and then by type.

  bool try_all_reduce(nb::handle tensors, nb::handle options) {
    if (!is_blocking(options) || !PyList_CheckExact(tensors.ptr()) || nb::len(tensors) != 1)
      return false;
    const nb::object tensor = nb::borrow<nb::list>(tensors)[0];
    if (!staged_.empty() || is_true(profiler_.attr(is_profiler_enabled_)) || !is_plain(tensor))
      return false;
    const detail::host_form* const form = find(options.attr(reduce_op_), tensor.attr(dtype_));
    const buffer data{nb::cast<std::uintptr_t>(tensor.attr(data_ptr_)()),
                      nb::cast<std::size_t>(tensor.attr(numel_)()),
                      {}};
    if (form == nullptr || std::get<0>(data) == 0 || has_signal_handlers()) return false;
    const auto [file, line] = find_caller();
    return group_.try_run(*form, data, data, 0, nb::cast<double>(member_.attr(timeout_)),
                          {nb::cast<std::string_view>(file), line});
  }

  /// It needs Python's own search only if that has not yet seen these files, or none is the user's.
  [[nodiscard]] std::pair<nb::object, std::uint32_t> find_caller() const {
    auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    for (; frame.is_valid() && !frame.is_none(); frame = frame.attr(back_)) {
      auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
      const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
      const nb::object name = own_files_.get(nb::getattr(code, filename_), nb::none());
      if (!nb::isinstance<nb::str>(name)) break;
      if (nb::len(name) != 0) return {name, PyFrame_GetLineNumber(raw)};
    }
    return nb::cast<std::pair<nb::object, std::uint32_t>>(find_caller_());
  }

  static nb::object interned(const char* name) {
    return nb::steal(PyUnicode_InternFromString(name));
  }

  static bool is_true(const nb::object& value) { return value.ptr() == Py_True; }

  [[nodiscard]] bool is_blocking(nb::handle options) const {
    return options.type().is(options_type_) && !is_true(options.attr(async_op_)) &&
           no_timeout_.equal(options.attr(timeout_));
  }

  [[nodiscard]] bool is_plain(nb::handle tensor) const {
    if (!tensor.type().is(tensor_type_) || !is_true(tensor.attr(is_cpu_))) return false;
    // A backend's tensors have come through PyTorch's dispatcher. Of these kinds that passes on
    // only sparse COO tensors, which are never contiguous.
    if (!is_backend() && (!strided_.is(tensor.attr(layout_)) || is_true(tensor.attr(is_nested_)) ||
                          is_true(tensor.attr(is_neg_)())))
      return false;
    return is_true(tensor.attr(is_contiguous_)());
  }

  [[nodiscard]] bool is_backend() const { return finished_.is_none(); }

  [[nodiscard]] const detail::host_form* find(const nb::object& op, const nb::object& type) const {
    for (const auto& [kind, by_type] : forms_) {
      if (!op.equal(kind)) continue;
      for (const auto& [each, form] : by_type) {
        if (type.is(each)) return form;
      }
      break;
    }
    return nullptr;
  }

  nb::object member_;
  nb::object method_;
  nb::object finished_;
  group& group_;
  nb::dict staged_;
  nb::object options_type_;
  nb::object tensor_type_;
  nb::object strided_;
  nb::object no_timeout_;
  nb::object profiler_;
  nb::dict own_files_;
  nb::object find_caller_;
  form_table forms_;
  std::size_t calls_ = 0;

  nb::object async_op_ = interned("asyncOp");
  nb::object back_ = interned("f_back");
  nb::object data_ptr_ = interned("data_ptr");
  nb::object dtype_ = interned("dtype");
  nb::object filename_ = interned("co_filename");
  nb::object is_contiguous_ = interned("is_contiguous");
  nb::object is_cpu_ = interned("is_cpu");
  nb::object is_neg_ = interned("is_neg");
  nb::object is_nested_ = interned("is_nested");
  nb::object is_profiler_enabled_ = interned("_is_profiler_enabled");
  nb::object layout_ = interned("layout");
  nb::object numel_ = interned("numel");
  nb::object reduce_op_ = interned("reduceOp");
  nb::object timeout_ = interned("timeout");
};

}  // namespace coll::python
