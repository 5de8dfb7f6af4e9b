#pragma once

#include <string_view>

#include <detail/host/engine.hpp>

// Python names a call's collective, type and operator at run time. These find the compiled call.
namespace coll::python {

/// The names are coll's for the collective and the operator, and PyTorch's for the type. `op` is
/// empty if the call only moves data. Null if there is no such call.
const detail::host_form* find_form(std::string_view collective, std::string_view type,
                                   std::string_view op);

/// For a send or a receive. Null if there is no such type.
const detail::call_kind* find_transfer(bool sends, std::string_view type);

}  // namespace coll::python
