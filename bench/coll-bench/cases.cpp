#include "cases.hpp"

#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>

#include <coll/collectives.hpp>

namespace bench {
namespace {

template <class T>
void store(double value, std::byte* element) {
  T converted{};
  if constexpr (std::is_arithmetic_v<T>) {
    converted = static_cast<T>(value);
  } else {
    converted = static_cast<float>(value);
  }
  std::memcpy(element, &converted, sizeof converted);
}

template <class T, class Op, class Algo>
void call(coll::communicator& comm, const std::byte* in, std::byte* out, std::size_t count) {
  coll::all_reduce<T, Op, Algo>(comm, std::span(reinterpret_cast<const T*>(in), count),
                                std::span(reinterpret_cast<T*>(out), count));
}

/// Calls `use` with the one of `Types` that stands where `name` does in `names`.
template <class... Types, class Use>
void select(const std::array<std::string_view, sizeof...(Types)>& names, std::string_view name,
            Use use) {
  auto next = names.begin();
  ((*next == name ? use(Types{}, *next) : void(), ++next), ...);
}

}  // namespace

std::optional<bench_case> find_case(std::string_view type, std::string_view op,
                                    std::string_view algorithm) {
  using namespace coll;
  std::optional<bench_case> found;
  select<std::int8_t, std::uint8_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t,
         float16, bfloat16, float, double>(type_names, type, [&]<class T>(T, auto type_name) {
    select<sum, prod, min, max, avg>(operator_names, op, [&]<class Op>(Op, auto op_name) {
      if constexpr (!std::integral<T> || !std::same_as<Op, avg>) {
        select<automatic, ring, tree, direct>(
            algorithm_names, algorithm, [&]<class Algo>(Algo, auto algorithm_name) {
              found = {type_name, op_name, algorithm_name, sizeof(T), store<T>, call<T, Op, Algo>};
            });
      }
    });
  });
  return found;
}

}  // namespace bench
