#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "../call/p2p_message.hpp"
#include "p2p_kernel.cuh"
#include "schedule_table.cuh"

namespace coll::detail::device {

/// A send or a receive, as the caller made it.
struct posted_message {
  p2p_message given;
  bool is_send;

  [[nodiscard]] int link() const {
    return is_send ? link_to(given.peer()) : link_from(given.peer());
  }
};

/// As many as a table has room for.
inline constexpr std::size_t most_messages = 4096;
static_assert(most_messages * kernel_message::words + 2 * most_ranks <= most_table_words);

/// Writes the table of a point-to-point kernel. It keeps its memory from call to call.
class message_table {
 public:
  void clear() { messages_.clear(); }
  void add(int link, const kernel_message& message) {
    messages_.push_back({link, messages_.size(), message});
  }

  /// Puts each link's messages together, in the order in which they were added.
  std::span<const std::uint64_t> finish() {
    std::ranges::sort(messages_, {},
                      [](const entry& each) { return std::pair(each.link, each.order); });
    queues_ = 0;
    for (std::size_t index = 0; index < messages_.size(); ++index)
      queues_ += starts_queue(index) ? 1 : 0;
    words_.resize(queues_ + messages_.size() * kernel_message::words);
    message_queue queue{};
    for (std::size_t index = 0, begun = 0; index < messages_.size(); ++index) {
      const std::size_t at = queues_ + index * kernel_message::words;
      if (starts_queue(index)) {
        queue = {static_cast<std::uint16_t>(messages_[index].link), 0,
                 static_cast<std::uint32_t>(at)};
        ++begun;
      }
      ++queue.messages;
      words_[begun - 1] = bit_cast<std::uint64_t>(queue);
      std::memcpy(&words_[at], &messages_[index].message, sizeof(kernel_message));
    }
    return words_;
  }

  [[nodiscard]] unsigned queues() const { return queues_; }

 private:
  struct entry {
    int link;
    std::size_t order;
    kernel_message message;
  };

  [[nodiscard]] bool starts_queue(std::size_t index) const {
    return index == 0 || messages_[index].link != messages_[index - 1].link;
  }

  std::vector<entry> messages_;
  std::vector<std::uint64_t> words_;
  unsigned queues_ = 0;
};

}  // namespace coll::detail::device
