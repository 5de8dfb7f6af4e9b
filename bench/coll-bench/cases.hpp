#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace coll {
class communicator;
}

namespace bench {

inline constexpr std::array<std::string_view, 10> type_names{
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "bfloat16", "float", "double"};
inline constexpr std::array<std::string_view, 5> operator_names{"sum", "prod", "min", "max", "avg"};
inline constexpr std::array<std::string_view, 4> algorithm_names{"automatic", "ring", "tree",
                                                                 "direct"};

/// One instantiation of all_reduce, behind plain bytes.
struct bench_case {
  std::string_view type;
  std::string_view op;
  std::string_view algorithm;
  std::size_t element_size;
  /// Writes a number as an element.
  void (*store)(double value, std::byte* element);
  void (*call)(coll::communicator& comm, const std::byte* in, std::byte* out, std::size_t count);
};

/// Empty for the combinations that do not exist: avg on integers.
std::optional<bench_case> find_case(std::string_view type, std::string_view op,
                                    std::string_view algorithm);

}  // namespace bench
