#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "loans.cuh"
#include "runtime.cuh"
#include "table_builder.cuh"

// Keeps the tables of recent calls, on the host and, if they are long, on the device.
namespace coll::detail::device {

/// Programs repeat their calls, and a table depends only on these.
struct table_key {
  const device_form* type;
  std::size_t bytes;
  int root;
  buffer_facts facts;

  bool operator==(const table_key&) const = default;
};

class table_cache {
 public:
  /// The call's table, from `build()` unless it is kept. It lasts until the next call of this.
  template <class Build>
  compiled_call& find(const table_key& key, const Build& build) {
    const auto kept = static_cast<std::size_t>(std::ranges::find(keys_, key) - keys_.begin());
    if (kept < keys_.size()) return calls_[kept];
    compiled_call made = build();
    ++builds_;
    if (keys_.size() < entries) {
      keys_.push_back(key);
      return calls_.emplace_back(std::move(made));
    }
    const std::size_t oldest = (builds_ - 1) % entries;
    keys_[oldest] = key;
    return calls_[oldest] = std::move(made);
  }

 private:
  static constexpr std::size_t entries = 64;

  std::vector<table_key> keys_;
  std::vector<compiled_call> calls_;
  std::size_t builds_ = 0;
};

/// Words on their way to the device. They travel as a kernel's argument, so a graph holds a copy.
struct table_chunk {
  static constexpr std::size_t capacity = 496;
  std::uint64_t words[capacity];
};

template <class = void>
__global__ void store_chunk(const __grid_constant__ table_chunk given, std::uint64_t* target,
                            unsigned words) {
  for (unsigned at = threadIdx.x; at < words; at += blockDim.x) target[at] = given.words[at];
}

struct chunk_kernel {
  static auto function() { return &store_chunk<>; }
};

/// Device memory for tables that are too long to be a kernel's argument. Calls run one at a time,
/// so a table can be overwritten as soon as the call that uses it has been launched.
class table_memory {
 public:
  /// One half keeps tables for later calls. The other is for those that serve once, and for graphs,
  /// whose replays the host does not see.
  static constexpr std::size_t bytes = 2 * most_table_words * 8;

  explicit table_memory(std::byte* memory) : words_(reinterpret_cast<std::uint64_t*>(memory)) {}

  /// Gives a call its table, by way of the stream if need be. `kept` is null if it serves once.
  void attach(kernel_call& made, std::span<const std::uint64_t> table, residence* kept,
              cudaStream_t on) {
    if (table.size() <= kernel_call::inline_words) {
      std::ranges::copy(table, made.words);
      made.word_count = static_cast<unsigned>(table.size());
      return;
    }
    if (kept == nullptr) {
      made.uploaded = upload(table, words_ + most_table_words, on);
      return;
    }
    if (kept->generation != generation_) {
      if (used_ + table.size() > most_table_words) {
        ++generation_;
        used_ = 0;
      }
      *kept = {upload(table, words_ + used_, on), generation_};
      used_ += table.size();
    }
    made.uploaded = kept->address;
  }

 private:
  static const std::uint64_t* upload(std::span<const std::uint64_t> table, std::uint64_t* target,
                                     cudaStream_t on) {
    for (std::size_t done = 0; done < table.size(); done += table_chunk::capacity) {
      const std::size_t words = smaller(table.size() - done, std::size_t{table_chunk::capacity});
      table_chunk chunk{};
      std::ranges::copy(table.subspan(done, words), chunk.words);
      device::launch<chunk_kernel>({1, 32, on}, chunk, target + done, static_cast<unsigned>(words));
    }
    return target;
  }

  std::uint64_t* words_;
  std::size_t used_ = 0;
  std::uint64_t generation_ = 1;
};

}  // namespace coll::detail::device
