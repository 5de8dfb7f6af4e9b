#include "forms.hpp"

#include <array>
#include <complex>
#include <concepts>
#include <cstdint>
#include <map>
#include <tuple>

#include <coll/collectives.hpp>

namespace coll::python {
namespace {

using namespace detail;

struct catalogue {
  catalogue() {
    add_float<float>("float32");
    add_float<double>("float64");
    add_float<float16>("float16");
    add_float<bfloat16>("bfloat16");
    add_integer<bool>("bool");
    add_integer<std::int8_t>("int8");
    add_integer<std::uint8_t>("uint8");
    add_integer<std::int16_t>("int16");
    add_integer<std::int32_t>("int32");
    add_integer<std::int64_t>("int64");
    add<std::complex<float>, sum, avg>("complex64");
    add<std::complex<double>, sum, avg>("complex128");
    add<std::uint16_t>("uint16");
    add<std::uint32_t>("uint32");
    add<std::uint64_t>("uint64");
    add_form<std::byte, no_operator, barrier_call>("");
  }

  template <class T>
  void add_float(std::string_view type) {
    add<T, sum, prod, min, max, avg>(type);
  }

  template <class T>
  void add_integer(std::string_view type) {
    add<T, sum, prod, min, max, bit_and, bit_or, bit_xor>(type);
  }

  template <class T, class... Ops>
  void add(std::string_view type) {
    (add_form<T, Ops, all_reduce_call, reduce_call, reduce_scatter_call, reduce_scatter_v_call>(
         type),
     ...);
    add_form<T, no_operator, broadcast_call, all_gather_call, all_gather_v_call, gather_call,
             scatter_call, all_to_all_call, all_to_all_v_call>(type);
    transfers[type] = {&transfer_kind<receiving, T>, &transfer_kind<sending, T>};
  }

  template <class T, class Op, class... Collectives>
  void add_form(std::string_view type) {
    (add_form(type, host_form_of<Collectives, automatic, T, Op>), ...);
  }

  [[gnu::noinline]] void add_form(std::string_view type, const host_form& call) {
    forms[{call.form.rules.name, type, call.form.kind.op}] = &call;
  }

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const host_form*>
      forms;
  std::map<std::string_view, std::array<const call_kind*, 2>> transfers;
};

const catalogue& compiled() {
  static const catalogue all;
  return all;
}

}  // namespace

const host_form* find_form(std::string_view collective, std::string_view type,
                           std::string_view op) {
  const auto found = compiled().forms.find({collective, type, op});
  return found == compiled().forms.end() ? nullptr : found->second;
}

const call_kind* find_transfer(bool sends, std::string_view type) {
  const auto found = compiled().transfers.find(type);
  return found == compiled().transfers.end() ? nullptr : found->second[sends ? 1 : 0];
}

}  // namespace coll::python
