// Element types and operators.

#include "elements.hpp"

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace coll::c_interface {
namespace {

using compiled::element;
using compiled::reduction;

/// By `coll_type`, from COLL_BYTE.
constexpr std::array<element, COLL_FLOAT64_INT64> built_in_types{element::byte,
                                                                 element::boolean,
                                                                 element::int8,
                                                                 element::uint8,
                                                                 element::int16,
                                                                 element::uint16,
                                                                 element::int32,
                                                                 element::uint32,
                                                                 element::int64,
                                                                 element::uint64,
                                                                 element::float16,
                                                                 element::bfloat16,
                                                                 element::float32,
                                                                 element::float64,
                                                                 element::long_double,
                                                                 element::complex64,
                                                                 element::complex128,
                                                                 element::complex_long_double,
                                                                 element::indexed_int16,
                                                                 element::indexed_int32,
                                                                 element::indexed_int64,
                                                                 element::indexed_float32,
                                                                 element::indexed_float64,
                                                                 element::indexed_long_double,
                                                                 element::float32_pair,
                                                                 element::float64_pair,
                                                                 element::long_indexed_int64,
                                                                 element::long_indexed_float32,
                                                                 element::long_indexed_float64};

/// By `coll_op`, from COLL_SUM.
constexpr std::array<reduction, COLL_ARGMAX - COLL_SUM + 1> built_in_operators{
    reduction::sum,         reduction::prod,       reduction::min,         reduction::max,
    reduction::avg,         reduction::bit_and,    reduction::bit_or,      reduction::bit_xor,
    reduction::logical_and, reduction::logical_or, reduction::logical_xor, reduction::argmin,
    reduction::argmax};

/// A struct's type is this plus its size. The numbers of users' operators stay below it.
constexpr int struct_types = 1 << 30;
constexpr int first_own_operator = 1000;

template <class Name, std::size_t Size>
std::optional<Name> look_up(const std::array<Name, Size>& names, int first, int number) {
  const std::size_t index = static_cast<unsigned>(number) - static_cast<unsigned>(first);
  return index < Size ? std::optional(names[index]) : std::nullopt;
}

class operator_table {
 public:
  /// It is never destroyed, since a program may call coll from an atexit handler.
  static operator_table& only() {
    static auto* const table = new operator_table;
    return *table;
  }

  int add(own_operator made) {
    const std::lock_guard lock(mutex_);
    made.name = *names_.emplace(made.name).first;
    // A number is reused as late as possible, so that an operator which has been freed is refused.
    do {
      last_ = last_ + 1 == struct_types ? first_own_operator : last_ + 1;
    } while (!operators_.try_emplace(last_, made).second);
    return last_;
  }

  /// Its function is null if there is none.
  own_operator find(int number) {
    const std::lock_guard lock(mutex_);
    const auto found = operators_.find(number);
    return found == operators_.end() ? own_operator{} : found->second;
  }

  bool remove(int number) {
    const std::lock_guard lock(mutex_);
    return operators_.erase(number) == 1;
  }

 private:
  std::mutex mutex_;
  std::map<int, own_operator> operators_;
  std::set<std::string, std::less<>> names_;
  int last_ = first_own_operator - 1;
};

}  // namespace

const detail::call_kind& choose_transfer(const entry& in, bool sends, int type) {
  if (const std::optional<element> known = look_up(built_in_types, COLL_BYTE, type))
    return *compiled::find_transfer(sends, *known);
  if (type <= struct_types)
    in.refuse("the type ", type, ", which is neither a coll_type nor from coll_struct_type");
  return compiled::opaque_transfer(sends, static_cast<std::size_t>(type - struct_types));
}

chosen_form choose_form(const entry& in, compiled::collective call, int type, int op) {
  const std::optional<element> known_type = look_up(built_in_types, COLL_BYTE, type);
  const std::optional<reduction> known_op =
      compiled::reduces(call) ? look_up(built_in_operators, COLL_SUM, op) : reduction::none;
  if (known_type && known_op) {
    const detail::host_form* const form = compiled::find_host_form(call, *known_type, *known_op);
    if (form != nullptr) [[likely]] {
      return {*form};
    }
  }
  const detail::call_kind& elements = choose_transfer(in, true, type);
  if (!compiled::reduces(call)) return {compiled::user_form(call, elements, true)};
  if (known_op) {
    const bool is_for_scan =
        known_type &&
        compiled::find_host_form(compiled::collective::all_reduce, *known_type, *known_op);
    if (is_for_scan) in.refuse("the operator ", name_of(*known_op), ", which no scan has");
    in.refuse("the operator ", name_of(*known_op), " for the type ", elements.type,
              ", which does not have it");
  }
  const own_operator own = operator_table::only().find(op);
  if (own.function == nullptr) {
    in.refuse("the operator ", op,
              ", which is neither a coll_op nor from coll_op_create, or has been freed");
  }
  return {compiled::user_form(call, elements, own.commutes, own.name), own};
}

std::size_t checked_length(const entry& in, std::size_t count, std::size_t element,
                           std::size_t blocks) {
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(count, element * blocks, &bytes)) [[unlikely]] {
    in.refuse("a count or displacement of ", static_cast<std::ptrdiff_t>(count),
              ", which is negative or more than memory can hold");
  }
  return count * blocks;
}

extern "C" {

int coll_struct_type(size_t bytes) {
  return bytes > 0 && bytes < std::size_t{struct_types} ? struct_types + static_cast<int>(bytes)
                                                        : 0;
}

int coll_op_create(coll_op_function function, void* context, int commutes, const char* name,
                   int* op) {
  return guarded([&] {
    require_given("coll_op_create", op, "result");
    *op = 0;
    require_given("coll_op_create", function, "function");
    *op = operator_table::only().add({function, context, commutes != 0, name ? name : ""});
  });
}

int coll_op_free(int op) {
  return guarded([&] {
    if (operator_table::only().remove(op)) return;
    reject("coll_op_free", detail::concat("the operator ", op,
                                          ", which is not from coll_op_create, or has been freed"));
  });
}

}  // extern "C"
}  // namespace coll::c_interface
