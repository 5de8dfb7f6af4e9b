#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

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

/// A call of the table's whose signature has other text for its operator.
class labelled_form : detail::immovable {
 public:
  labelled_form(const detail::host_form& model, std::string_view label)
      : label_(label), form_(model.form), call_{form_, model.plan_for, model.policy, model.with} {
    form_.kind.op = label_;
    form_.kind = detail::hashed(form_.kind);
  }

  [[nodiscard]] const detail::host_form& form() const { return call_; }

 private:
  std::string label_;
  detail::call_form form_;
  detail::host_form call_;
};

/// Null if there is no such call. A `label` that is not empty takes the operator's place in the
/// signature. The caller holds the GIL. Histories point to a form, so that is never freed.
inline const detail::host_form* find_form(std::string_view collective, std::string_view type,
                                          std::string_view op, std::string_view label = {}) {
  const std::optional<call_name> name = find_call(collective, type, op);
  const detail::host_form* const model =
      name ? compiled::find_host_form(name->call, name->type, name->op) : nullptr;
  if (model == nullptr || label.empty()) return model;
  static auto& labelled =
      *new std::map<std::pair<const detail::host_form*, std::string>, labelled_form>;
  return &labelled.try_emplace({model, std::string(label)}, *model, label).first->second.form();
}

/// For a send or a receive. Null if there is no such type.
inline const detail::call_kind* find_transfer(bool sends, std::string_view type) {
  const auto element = find_name<compiled::element>(type, compiled::elements);
  return element ? compiled::find_transfer(sends, *element) : nullptr;
}

}  // namespace coll::python
