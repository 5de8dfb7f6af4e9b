#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <detail/device/device_form.cuh>

// The device calls that are compiled ahead of time, for libraries that name a call's collective,
// type and operator at run time.
namespace coll::compiled {

enum class collective {
  all_reduce,
  reduce,
  reduce_scatter,
  broadcast,
  all_gather,
  all_to_all,
  gather,
  scatter,
};
inline constexpr std::size_t reductions = 3;
inline constexpr std::size_t movements = 5;

enum class reduction { sum, prod, max, min, avg, scaled_sum };

/// The operator to pass with any of the forms. Only `scaled_sum` reads it.
struct scale {
  std::uint64_t bits = 0;           ///< The factor, of the call's type.
  const void* on_device = nullptr;  ///< If not null, where the factor is instead.
};

/// Every call of one element type.
struct typed_forms {
  [[nodiscard]] const detail::device::device_form& of(collective call, reduction op) const {
    const auto index = static_cast<std::size_t>(call);
    return index < reductions ? reducing[static_cast<std::size_t>(op)][index]
                              : moving[index - reductions];
  }

  std::array<std::array<detail::device::device_form, reductions>, 6> reducing;
  std::array<detail::device::device_form, movements> moving;
  const detail::call_kind* send;
  const detail::call_kind* receive;
};

/// In the order of NCCL's types: int8, uint8, int32, uint32, int64, uint64, float16, float32,
/// float64, bfloat16, float8_e4m3 and float8_e5m2.
extern const std::array<typed_forms, 12> device_forms;

}  // namespace coll::compiled
