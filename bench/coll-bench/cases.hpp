#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace coll {
class communicator;
}

namespace bench {

inline constexpr std::array<std::string_view, 17> collective_names{
    "all_reduce",     "reduce",    "reduce_scatter", "reduce_scatter_v", "inclusive_scan",
    "exclusive_scan", "broadcast", "all_gather",     "all_gather_v",     "gather",
    "gather_v",       "scatter",   "scatter_v",      "all_to_all",       "all_to_all_v",
    "barrier",        "send_recv"};
inline constexpr std::array<std::string_view, 10> type_names{
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "bfloat16", "float", "double"};
inline constexpr std::array<std::string_view, 5> operator_names{"sum", "prod", "min", "max", "avg"};

/// A call's arguments, in bytes but for the counts of a reduction. The root is rank 0.
struct operands {
  std::span<std::byte> in;
  std::span<std::byte> out;
  std::span<const std::size_t> counts;
  const std::byte* identity;  ///< Of the operator.
};

/// One collective with its type and operator, behind plain bytes. use_algorithms() says how it
/// runs.
struct bench_case {
  std::string_view collective;
  std::string_view type;
  std::string_view op;  ///< "none" if it only moves data.
  std::size_t element_size;
  /// Writes a number as an element.
  void (*store)(double value, std::byte* element);
  void (*call)(coll::communicator& comm, const operands& given);
  std::string_view algorithm{};  ///< For the report.

  [[nodiscard]] bool reduces() const { return op != "none"; }
};

/// Empty for the combinations that do not exist, such as avg on integers.
std::optional<bench_case> find_case(std::string_view collective, std::string_view type,
                                    std::string_view op);

}  // namespace bench
