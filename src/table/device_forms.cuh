#pragma once

#include <cstdint>

#include <detail/device/device_form.cuh>

#include "names.hpp"

// The table's calls on device memory: those of NCCL's interface and of the PyTorch backend.
namespace coll::compiled {

/// The operator to pass with any of the forms. Only `scaled_sum` reads it.
struct scale {
  std::uint64_t bits = 0;           ///< The factor, of the call's type.
  const void* on_device = nullptr;  ///< If not null, where the factor is instead.
};

/// Null if there is no such call.
const detail::device::device_form* find_device_form(collective call, element type,
                                                    reduction op = reduction::none);

/// For a send or a receive. Null if the device has no such type.
const detail::call_kind* find_device_transfer(bool sends, element type);

}  // namespace coll::compiled
