#include "host_forms.hpp"

#include <array>
#include <complex>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "host_calls.hpp"

namespace coll::compiled {
namespace {

using namespace detail;

struct logical_xor {
  static constexpr std::string_view name = "logical_xor";
  static constexpr bool commutative = true;

  template <class T>
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>((a != T{}) != (b != T{}));
  }
};

/// In the order of `reduction`.
using operators = std::tuple<no_operator, sum, prod, coll::min, coll::max, avg, bit_and, bit_or,
                             bit_xor, logical_and, logical_or, logical_xor, argmin, argmax>;

template <class T, reduction Op>
constexpr host_row reducing = reducing_row<T, std::tuple_element_t<index_of(Op), operators>>();
template <class T>
constexpr host_row moving = moving_row<T>();

/// Every call of one element type.
struct typed_rows {
  std::array<const host_row*, reductions> rows{};
  const call_kind* send = nullptr;
  const call_kind* receive = nullptr;
};

template <class T, reduction... Ops>
constexpr typed_rows with() {
  typed_rows all{{&moving<T>}, &transfer_kind<sending, T>, &transfer_kind<receiving, T>};
  ((all.rows[index_of(Ops)] = &reducing<T, Ops>), ...);
  return all;
}

template <class T>
constexpr typed_rows integer() {
  using enum reduction;
  return with<T, sum, prod, min, max, bit_and, bit_or, bit_xor, logical_and, logical_or,
              logical_xor>();
}

template <class T>
constexpr typed_rows real() {
  using enum reduction;
  return with<T, sum, prod, min, max, avg>();
}

template <class T>
constexpr typed_rows complex() {
  return with<std::complex<T>, reduction::sum, reduction::prod, reduction::avg>();
}

template <class T, class Index = std::int32_t>
constexpr typed_rows pair() {
  return with<indexed<T, Index>, reduction::argmin, reduction::argmax>();
}

/// In the order of `element`.
constexpr std::array<typed_rows, elements> table{
    with<std::byte, reduction::bit_and, reduction::bit_or, reduction::bit_xor>(),
    integer<bool>(),
    integer<std::int8_t>(),
    integer<std::uint8_t>(),
    integer<std::int16_t>(),
    integer<std::uint16_t>(),
    integer<std::int32_t>(),
    integer<std::uint32_t>(),
    integer<std::int64_t>(),
    integer<std::uint64_t>(),
    typed_rows{},
    typed_rows{},
    real<float16>(),
    real<bfloat16>(),
    real<float>(),
    real<double>(),
    real<long double>(),
    complex<float>(),
    complex<double>(),
    complex<long double>(),
    pair<std::int16_t>(),
    pair<std::int32_t>(),
    pair<std::int64_t>(),
    pair<float>(),
    pair<double>(),
    pair<long double>(),
    pair<float, float>(),
    pair<double, double>()};

/// The function writes its right operand, so the fold goes from the last source to the first.
void fold_by_function(const fold_task& task) {
  const auto& op = *static_cast<const user_operator*>(task.op);
  std::byte* const out = task.out + task.offset;
  const std::span earlier(task.sources, task.source_count - 1);
  const bool is_read_later = std::ranges::find(earlier, task.out) != earlier.end();
  std::byte* const total = is_read_later ? task.workspace : out;
  const std::byte* const last = task.sources[earlier.size()] + task.offset;
  if (total != last) std::memcpy(total, last, task.bytes);
  for (std::size_t source = earlier.size(); source-- > 0;)
    op.apply(earlier[source] + task.offset, total, task.bytes / op.element, op.context);
  if (total != out) std::memcpy(out, total, task.bytes);
}

/// A call on bytes, with another element and operator.
class opaque_call : immovable {
 public:
  opaque_call(const host_form& model, std::size_t element, bool commutes)
      : type_(concat(element, "-byte struct")),
        form_(model.form),
        call_{form_, model.plan_for, model.policy, {}} {
    form_.element = form_.kind.element_size = element;
    form_.kind.type = type_;
    if (form_.rules.reduces()) {
      form_.kind.op = operator_name<user_operator>();
      form_.kind.built_in_op = false;
      form_.kind.commutative = commutes;
      form_.ordered = !commutes;
      const std::size_t block = larger<std::size_t>(16 * kibibyte / element, 1) * element;
      call_.with = {&fold_by_function, nullptr, block, block};
    }
    form_.kind = hashed(form_.kind);
  }

  [[nodiscard]] const host_form& form() const { return call_; }

 private:
  std::string type_;
  call_form form_;
  host_form call_;
};

}  // namespace

const host_form* find_host_form(collective call, element type, reduction op) {
  const host_row* const row = table[index_of(type)].rows[index_of(op)];
  return row == nullptr ? nullptr : (*row)[index_of(call)];
}

const call_kind* find_transfer(bool sends, element type) {
  return sends ? table[index_of(type)].send : table[index_of(type)].receive;
}

const host_form& opaque_form(collective call, std::size_t element, bool commutes) {
  struct cache {
    std::mutex mutex;
    std::map<std::tuple<collective, std::size_t, bool>, opaque_call> calls;
  };
  static cache& made = *new cache;  // Never freed: a monitor may still read a form during exit.
  const host_form& model =
      *find_host_form(call, element::byte, reduces(call) ? reduction::bit_or : reduction::none);
  const std::lock_guard lock(made.mutex);
  return made.calls.try_emplace({call, element, commutes}, model, element, commutes)
      .first->second.form();
}

}  // namespace coll::compiled
