#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include <coll/error.hpp>

namespace coll::python {

namespace nb = nanobind;

/// Turns a coll::error into a `coll.Error`.
inline void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& failure) {
    // A message may quote bytes that are not UTF-8.
    const nb::object text = nb::bytes(failure.what()).attr("decode")("utf-8", "replace");
    const nb::object type = nb::module_::import_("coll._error").attr("Error");
    const nb::object raised =
        type(text, to_string(failure.code()), failure.ranks(), failure.history());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

[[noreturn]] inline void throw_destroyed() {
  throw error(errc::invalid_argument, {}, "coll: this group has been destroyed");
}

}  // namespace coll::python
