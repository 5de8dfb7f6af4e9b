#include "cases.hpp"

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>

#include "picked.hpp"

namespace bench {
namespace {

using caller = decltype(bench_case::call);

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

template <class T>
std::span<T> as(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Returns the call if its collective is the one wanted.
#define OFFER(collective, ...)                                                 \
  if (name == #collective) {                                                   \
    return [](coll::communicator& comm, [[maybe_unused]] const operands& at) { \
      coll::collective(comm.with(picked{}) __VA_OPT__(, ) __VA_ARGS__);        \
    };                                                                         \
  }

template <class T, class Op>
caller reducing_call(std::string_view name) {
  OFFER(all_reduce, as<T>(at.in), as<T>(at.out), Op{})
  OFFER(reduce, as<T>(at.in), as<T>(at.out), 0, Op{})
  OFFER(reduce_scatter, as<T>(at.in), as<T>(at.out), Op{})
  OFFER(reduce_scatter_v, as<T>(at.in), at.counts, as<T>(at.out), Op{})
  if constexpr (!std::same_as<Op, coll::avg>) {
    OFFER(inclusive_scan, as<T>(at.in), as<T>(at.out), Op{})
    OFFER(exclusive_scan, as<T>(at.in), as<T>(at.out), *reinterpret_cast<const T*>(at.identity),
          Op{})
  }
  return nullptr;
}

caller moving_call(std::string_view name) {
  OFFER(broadcast, at.out, 0)
  OFFER(all_gather, at.in, at.out)
  OFFER(all_gather_v, at.in, at.out, at.counts)
  OFFER(gather, at.in, at.out, 0)
  OFFER(gather_v, at.in, at.out, at.counts, 0)
  OFFER(scatter, at.in, at.out, 0)
  OFFER(scatter_v, at.in, at.counts, at.out, 0)
  OFFER(all_to_all, at.in, at.out)
  OFFER(all_to_all_v, at.in, at.counts, at.out, at.counts)
  OFFER(barrier)
  if (name != "send_recv") return nullptr;
  return [](coll::communicator& comm, const operands& at) {
    const int me = comm.rank(), n = comm.size();
    coll::send_recv(comm, at.in, (me + 1) % n, at.out, (me + n - 1) % n);
  };
}

/// Calls `use` with the one of `Types` that stands where `name` does in `names`.
template <class... Types, class Use>
void select(const std::array<std::string_view, sizeof...(Types)>& names, std::string_view name,
            Use use) {
  auto next = names.begin();
  ((*next == name ? use(Types{}, *next) : void(), ++next), ...);
}

std::size_t index_of(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
}

}  // namespace

std::optional<bench_case> find_case(std::string_view collective, std::string_view type,
                                    std::string_view op) {
  using namespace coll;
  bench_case found{collective_names.at(index_of(collective_names, collective)),
                   {},
                   "none",
                   0,
                   nullptr,
                   moving_call(collective)};
  select<std::int8_t, std::uint8_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t,
         float16, bfloat16, float, double>(type_names, type, [&]<class T>(T, auto type_name) {
    found.type = type_name;
    found.element_size = sizeof(T);
    found.store = store<T>;
    if (found.call != nullptr) return;
    select<sum, prod, min, max, avg>(operator_names, op, [&]<class Op>(Op, auto op_name) {
      found.op = op_name;
      if constexpr (!std::integral<T> || !std::same_as<Op, avg>) {
        found.call = reducing_call<T, Op>(collective);
      }
    });
  });
  return found.call != nullptr ? std::optional(found) : std::nullopt;
}

}  // namespace bench
