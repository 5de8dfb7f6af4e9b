#pragma once

#include <cstddef>
#include <string_view>

#include "../table/host_forms.hpp"
#include "handles.hpp"

// From the interface's numbers for types and operators to the table's calls. What the table lacks
// is refused.
namespace coll::c_interface {

/// An operator from `coll_op_create`.
struct own_operator {
  coll_op_function function = nullptr;
  void* context = nullptr;
  bool commutes = false;
  std::string_view name{};  ///< It lasts as long as the process.
};

struct chosen_form {
  const detail::host_form& form;
  own_operator op{};  ///< Empty for a built-in one.
};

/// `op` is read only if the collective reduces.
chosen_form choose_form(const entry& in, compiled::collective call, int type, int op);

const detail::call_kind& choose_transfer(const entry& in, bool sends, int type);

/// Returns `blocks` times `count`. Refuses more elements of this size than memory could hold, which
/// is what a negative count becomes.
std::size_t checked_length(const entry& in, std::size_t count, std::size_t element,
                           std::size_t blocks = 1);

}  // namespace coll::c_interface
