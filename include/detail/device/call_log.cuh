#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "../state/call_state.hpp"
#include "kernel_log.cuh"
#include "layout.cuh"

// How the host learns which calls its kernels have begun. Replays of a graph are among them.
namespace coll::detail::device {

struct logged_call {
  recorded_call entry;
  seconds timeout;
  std::uint32_t mark;
};

inline std::uint64_t checksum_of(const call_record& made) {
  std::uint64_t sum = 1;
  for (int i = 0; i < call_record::checksum; ++i) sum = mix(sum, made.words[i]);
  return sum;
}

inline call_record record_of(const call& made, seconds timeout) {
  call_record record{{reinterpret_cast<std::uintptr_t>(made.kind), made.count, made.digest,
                      std::uint64_t{made.line} << 32 | static_cast<std::uint32_t>(made.root),
                      reinterpret_cast<std::uintptr_t>(made.file),
                      bit_cast<std::uint64_t>(timeout.count())}};
  record.words[call_record::checksum] = checksum_of(record);
  return record;
}

/// Empty if the record has not been written, or is being written.
inline std::optional<logged_call> read_record(call_record& slot) {
  call_record copy{};
  copy_words(slot, copy);
  const auto [kind, count, digest, root_and_line, file, timeout, checksum] = copy.words;
  if (checksum != checksum_of(copy)) return std::nullopt;
  return logged_call{{.made = {.kind = bit_cast<const call_kind*>(kind),
                               .count = count,
                               .digest = digest,
                               .root = static_cast<int>(root_and_line & 0xFFFFFFFFU),
                               .line = static_cast<std::uint32_t>(root_and_line >> 32),
                               .file = bit_cast<const char*>(file)}},
                     seconds(bit_cast<double>(timeout)),
                     mark_of(copy)};
}

inline std::optional<logged_call> read_entry(log_entry& slot) {
  log_entry copy{};
  copy_words(slot, copy);
  std::optional<logged_call> found = read_record(copy.record);
  if (!found || copy.checksum != checksum_of(copy.record, copy.number, copy.hash))
    return std::nullopt;
  found->entry.number = copy.number;
  found->entry.hash = copy.hash;
  return found;
}

/// The later of what the kernels and the inspector have put in one place of the log.
inline std::optional<logged_call> read_later(log_entry& pushed, log_entry& fetched) {
  const std::optional<logged_call> a = read_entry(pushed);
  const std::optional<logged_call> b = read_entry(fetched);
  return !a || (b && b->entry.number > a->entry.number) ? b : a;
}

/// The latest collectives that the status page knows of, oldest first.
inline std::vector<logged_call> read_log(status_page& status) {
  std::vector<logged_call> calls;
  for (std::uint64_t at = 0; at < call_log::depth; ++at) {
    if (const auto found = read_later(status.log.collectives[at], status.snapshot.collectives[at]))
      calls.push_back(*found);
  }
  std::ranges::sort(calls, {}, [](const logged_call& each) { return each.entry.number; });
  // A stalled kernel sends the newest first, so older ones may be left from an earlier lap.
  std::erase_if(calls,
                [last = calls.empty() ? 0 : calls.back().entry.number](const logged_call& each) {
                  return each.entry.number + call_log::depth <= last;
                });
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
  [[nodiscard]] call_position place() const {
    return is_transfer() ? call_position{.transfer = &logged.entry.made}
                         : call_position{collectives};
  }

  /// Of a group of messages, it shows the one on `link`.
  static std::optional<current_call> of(status_page& status, int link) {
    const std::vector<logged_call> calls = read_log(status);
    std::optional<logged_call> transfer = read_later(status.log.transfer, status.snapshot.transfer);
    const std::uint64_t collectives = calls.empty() ? 0 : calls.back().entry.number;
    if (transfer && transfer->entry.hash >= collectives) {
      if (const auto message = read_record(status.messages[link]))
        transfer->entry.made = message->entry.made;
      return current_call{*transfer, collectives, transfer->entry.number};
    }
    if (calls.empty()) return std::nullopt;
    return current_call{calls.back(), collectives, transfer ? transfer->entry.number : 0};
  }
};

}  // namespace coll::detail::device
