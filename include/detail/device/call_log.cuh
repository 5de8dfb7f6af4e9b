#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "../call_state.hpp"
#include "layout.cuh"

// How kernels tell the host which calls they have begun. Replays of a graph are among them.
namespace coll::detail::device {

struct logged_call {
  recorded_call entry;
  seconds timeout;
};

inline call_record record_of(const call& made, seconds timeout) {
  return {reinterpret_cast<std::uintptr_t>(made.kind),
          made.count,
          made.digest,
          static_cast<std::uint32_t>(made.root),
          reinterpret_cast<std::uintptr_t>(made.file),
          made.line,
          bit_cast<std::uint64_t>(timeout.count())};
}

/// Tells a call from its neighbours, in the few bits that a note has to spare.
COLL_HOST_DEVICE constexpr std::uint32_t mark_of(const call_record& made) {
  return static_cast<std::uint32_t>(mix(mix(made.kind, made.count), made.line) >> 48);
}

__device__ inline void write_log(status_page::log_entry& slot, std::uint64_t number,
                                 std::uint64_t hash, const call_record& made) {
  using entry = status_page::log_entry;
  const std::uint64_t words[entry::checksum] = {number,     hash,        made.kind,
                                                made.count, made.digest, made.root,
                                                made.file,  made.line,   made.timeout};
  std::uint64_t checksum = 1;
  for (int i = 0; i < entry::checksum; ++i) {
    shared_word<std::uint64_t>(slot.words[i]).store(words[i], cuda::memory_order_relaxed);
    checksum = mix(checksum, words[i]);
  }
  shared_word<std::uint64_t>(slot.words[entry::checksum])
      .store(checksum, cuda::memory_order_relaxed);
}

/// Empty if the entry has not been written, or is being written.
inline std::optional<logged_call> read_entry(status_page::log_entry& slot) {
  using entry = status_page::log_entry;
  entry copy{};
  std::uint64_t checksum = 1;
  for (int i = 0; i <= entry::checksum; ++i) {
    copy.words[i] = shared_word<std::uint64_t>(slot.words[i]).load(cuda::memory_order_relaxed);
    if (i < entry::checksum) checksum = mix(checksum, copy.words[i]);
  }
  if (checksum != copy.words[entry::checksum]) return std::nullopt;
  call_record made{};
  std::memcpy(&made, &copy.words[entry::record], sizeof made);
  return logged_call{{copy.words[entry::number],
                      copy.words[entry::hash],
                      {.kind = bit_cast<const call_kind*>(made.kind),
                       .count = made.count,
                       .digest = made.digest,
                       .root = static_cast<int>(made.root),
                       .line = static_cast<std::uint32_t>(made.line),
                       .file = bit_cast<const char*>(made.file)}},
                     seconds(bit_cast<double>(made.timeout))};
}

/// The latest collectives, oldest first.
inline std::vector<logged_call> read_log(status_page& status) {
  std::vector<logged_call> calls;
  for (status_page::log_entry& slot : status.log) {
    if (const std::optional<logged_call> found = read_entry(slot)) calls.push_back(*found);
  }
  std::ranges::sort(calls, {}, [](const logged_call& each) { return each.entry.number; });
  return calls;
}

/// The latest call of either kind.
struct current_call {
  logged_call logged;
  std::uint64_t collectives;  ///< Begun so far.
  std::uint64_t transfers;

  [[nodiscard]] bool is_transfer() const {
    return logged.entry.made.kind->counted == counting::tagged;
  }
  [[nodiscard]] whereabouts place() const {
    return is_transfer() ? whereabouts{.transfer = &logged.entry.made} : whereabouts{collectives};
  }

  static std::optional<current_call> of(status_page& status) {
    const std::vector<logged_call> calls = read_log(status);
    const std::optional<logged_call> transfer = read_entry(status.transfer);
    const std::uint64_t collectives = calls.empty() ? 0 : calls.back().entry.number;
    if (transfer && transfer->entry.hash >= collectives) {
      return current_call{*transfer, collectives, transfer->entry.number};
    }
    if (calls.empty()) return std::nullopt;
    return current_call{calls.back(), collectives, transfer ? transfer->entry.number : 0};
  }
};

}  // namespace coll::detail::device
