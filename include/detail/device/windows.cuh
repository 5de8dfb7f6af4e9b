#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "../call/frame_builder.hpp"
#include "layout.cuh"
#include "runtime.cuh"

namespace coll::detail::device {

/// What another rank needs to read a buffer. It can be sent as plain bytes.
struct window_address {
  std::byte* pointer;  ///< For threads of the same process.
  std::size_t offset;  ///< From the start of the allocation that `handle` opens.
  bool exported;       ///< Only cudaMalloc's memory can be, and only that is open to other GPUs.
  cudaIpcMemHandle_t handle;

  static window_address of(std::byte* data) {
    window_address made{data, 0, false, {}};
    std::byte* const start = data == nullptr ? nullptr : start_of_allocation(data);
    if (start == nullptr) return made;
    made.offset = static_cast<std::size_t>(data - start);
    made.exported = succeeded(cudaIpcGetMemHandle(&made.handle, start));
    return made;
  }
};

/// A rank's share of a buffer that was registered by all ranks together.
struct window {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  int number = 0;            ///< The same on every rank.
  bool is_lendable = false;  ///< Every peer can read this rank's share.
  device_memory owned;       ///< If the communicator allocated it.
  std::vector<imported_memory> imports;

  [[nodiscard]] std::uint64_t location_of(const std::byte* inside) const {
    return static_cast<std::uint64_t>(number) << offset_bits |
           static_cast<std::uint64_t>(inside - data);
  }
};

class window_list {
 public:
  /// The one that holds all these bytes, or null.
  [[nodiscard]] const window* holding(const std::byte* data, std::size_t bytes) const {
    for (const window& each : windows_) {
      const std::uintptr_t offset = address_of(data) - address_of(each.data);
      if (offset < each.bytes && bytes <= each.bytes - offset) return &each;
    }
    return nullptr;
  }

  /// The latest one that starts there, or null.
  [[nodiscard]] window* starting_at(const std::byte* data) {
    const auto found = std::find_if(windows_.rbegin(), windows_.rend(),
                                    [data](const window& each) { return each.data == data; });
    return found == windows_.rend() ? nullptr : &*found;
  }

  /// For each number, whether a window has it.
  [[nodiscard]] std::array<bool, most_windows> taken() const {
    std::array<bool, most_windows> numbers{};
    for (const window& each : windows_) numbers[static_cast<std::size_t>(each.number)] = true;
    return numbers;
  }

  void add(window made) { windows_.push_back(std::move(made)); }

  void remove(int number) {
    std::erase_if(windows_, [number](const window& each) { return each.number == number; });
  }

  void close_imports() {
    for (window& each : windows_) each.imports.clear();
  }

 private:
  std::vector<window> windows_;
};

}  // namespace coll::detail::device
