#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <table/host_forms.hpp>

// Python names a call's collective, type and operator by strings. These find it in the table.
namespace coll::python {

/// Among the first `count` enumerators.
template <class Name>
std::optional<Name> find_name(std::string_view text, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    if (compiled::name_of(static_cast<Name>(index)) == text) return static_cast<Name>(index);
  }
  return std::nullopt;
}

struct call_name {
  compiled::collective call;
  compiled::element type;
  compiled::reduction op;
};

/// A barrier has no `type`, and a call that only moves data has no `op`.
inline std::optional<call_name> find_call(std::string_view collective, std::string_view type,
                                          std::string_view op) {
  const auto call = find_name<compiled::collective>(collective, compiled::collectives);
  const auto element = type.empty() ? compiled::element::byte
                                    : find_name<compiled::element>(type, compiled::elements);
  const auto reduction = find_name<compiled::reduction>(op, compiled::reductions);
  if (!call || !element || !reduction) return std::nullopt;
  return call_name{*call, *element, *reduction};
}

/// Null if there is no such call.
inline const detail::host_form* find_form(std::string_view collective, std::string_view type,
                                          std::string_view op) {
  const std::optional<call_name> name = find_call(collective, type, op);
  return name ? compiled::find_host_form(name->call, name->type, name->op) : nullptr;
}

/// For a send or a receive. Null if there is no such type.
inline const detail::call_kind* find_transfer(bool sends, std::string_view type) {
  const auto element = find_name<compiled::element>(type, compiled::elements);
  return element ? compiled::find_transfer(sends, *element) : nullptr;
}

}  // namespace coll::python
