// The calls whose element type or operator is the user's. Each form is made at its first use.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include <detail/call/p2p_call.hpp>

#include "host_forms.hpp"

namespace coll::compiled {
namespace {

/// Goes from left to right, so that it gives the bits of the same operator in C++. The function
/// writes its right operand, so the running total goes back and forth in the workspace.
void fold_by_function(const detail::fold_task& task) {
  const auto& op = *static_cast<const user_operator*>(task.op);
  std::byte* const out = task.out + task.offset;
  const std::byte* total = task.sources[0] + task.offset;
  for (std::size_t source = 1; source < task.source_count; ++source) {
    const std::byte* const right = task.sources[source] + task.offset;
    const bool ends_in_out = source + 1 == task.source_count && total != out;
    std::byte* const next = ends_in_out ? out : task.workspace + source % 2 * task.bytes;
    if (next != right) std::memcpy(next, right, task.bytes);
    op.apply(total, next, task.bytes / op.element, op.context);
    total = next;
  }
  if (total != out) std::memcpy(out, total, task.bytes);
}

/// A send and a receive of bytes, with another element.
class opaque_type : detail::immovable {
 public:
  explicit opaque_type(std::size_t size) : name_(detail::concat(size, "-byte struct")) {
    for (detail::call_kind* kind : {&send_, &receive_}) {
      kind->type = name_;
      kind->element_size = size;
      kind->hash = detail::hashed({.type = name_, .element_size = size}).hash;
    }
  }

  [[nodiscard]] const detail::call_kind& kind(bool sends) const { return sends ? send_ : receive_; }

 private:
  std::string name_;
  detail::call_kind send_ = detail::transfer_kind<detail::sending, std::byte>;
  detail::call_kind receive_ = detail::transfer_kind<detail::receiving, std::byte>;
};

/// A collective on bytes, with another element and operator.
class user_call : detail::immovable {
 public:
  user_call(const detail::host_form& model, const detail::call_kind& type, bool commutes,
            std::string_view op_name)
      : op_name_(op_name), form_(model.form), call_{form_, model.plan_for, model.policy, {}} {
    const std::size_t size = type.element_size;
    form_.element = form_.kind.element_size = size;
    form_.kind.type = type.type;
    form_.kind.clear_padding = type.clear_padding;
    if (form_.rules.reduces()) {
      form_.kind.op = op_name_.empty() ? detail::operator_name<user_operator>() : op_name_;
      form_.kind.built_in_op = false;
      form_.kind.commutative = commutes;
      form_.ordered = !commutes;
      const std::size_t block = detail::larger<std::size_t>(8 * detail::kibibyte / size, 1) * size;
      call_.with = {&fold_by_function, nullptr, block, 2 * block};
    }
    form_.kind = detail::hashed(form_.kind);
  }

  [[nodiscard]] const detail::host_form& form() const { return call_; }

 private:
  std::string op_name_;
  detail::call_form form_;
  detail::host_form call_;
};

struct user_forms {
  static user_forms& only() {
    static user_forms& made = *new user_forms;  // Never freed: a monitor may read one during exit.
    return made;
  }

  std::mutex mutex;
  std::map<std::size_t, opaque_type> types;
  /// By collective, the type's hash, whether the operator commutes, and its name.
  std::map<std::tuple<collective, std::uint64_t, bool, std::string>, user_call, std::less<>> calls;
};

}  // namespace

const detail::call_kind& opaque_transfer(bool sends, std::size_t element) {
  user_forms& made = user_forms::only();
  const std::lock_guard lock(made.mutex);
  return made.types.try_emplace(element, element).first->second.kind(sends);
}

const detail::host_form& user_form(collective call, const detail::call_kind& type, bool commutes,
                                   std::string_view op_name) {
  user_forms& made = user_forms::only();
  const std::lock_guard lock(made.mutex);
  const auto found = made.calls.find(std::tuple(call, type.hash, commutes, op_name));
  if (found != made.calls.end()) return found->second.form();
  const detail::host_form& model =
      *find_host_form(call, element::byte, reduces(call) ? reduction::bit_or : reduction::none);
  return made.calls
      .try_emplace({call, type.hash, commutes, std::string(op_name)}, model, type, commutes,
                   op_name)
      .first->second.form();
}

const detail::host_form& opaque_form(collective call, std::size_t element, bool commutes) {
  return user_form(call, opaque_transfer(true, element), commutes);
}

}  // namespace coll::compiled
