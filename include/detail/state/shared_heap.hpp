#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <system_error>
#include <vector>

#include "../base/bits.hpp"
#include "../base/memory_source.hpp"
#include "../os/process.hpp"
#include "../os/shared_memory.hpp"
#include "../os/system.hpp"
#include "../schedule/thresholds.hpp"

namespace coll::detail {

/// Memory of one rank's that the others of its host can map. Number 0 is a communicator's outbox,
/// and the rest belong to the rank's heap.
struct shared_segment {
  static constexpr std::uint32_t outbox = 0;
  static constexpr std::uint32_t most = 32;

  std::uint32_t number = outbox;
  descriptor file;
  std::shared_ptr<mapping> memory;
};

/// What `shared_allocator` takes its long blocks from. Each new segment is as long as all before
/// it, so that there are few for peers to map. A segment lasts as long as the heap, but a block's
/// pages go back to the system when it is freed. Any thread may call it.
class shared_heap final : public memory_source {
 public:
  /// The segment that holds all of `buffer`, or null. It takes no lock.
  [[nodiscard]] const shared_segment* find(std::span<const std::byte> buffer) const {
    // The acquire pairs with the release in add_arena().
    for (const arena& each : std::span(arenas_).first(count_.load(std::memory_order_acquire))) {
      const std::size_t size = each.segment.memory->bytes.size();
      const std::size_t offset = each.offset_of(buffer.data());
      if (offset < size) return buffer.size() <= size - offset ? &each.segment : nullptr;
    }
    return nullptr;
  }

  void* try_allocate(std::size_t bytes) override {
    if (bytes < shortest_loan || bytes > SIZE_MAX / 4 || is_inherited()) return nullptr;
    bytes = round_up(bytes, grain);
    const std::lock_guard lock(mutex_);
    for (std::size_t index = 0; index < count_ || add_arena(bytes); ++index) {
      if (std::byte* const block = arenas_[index].take(bytes)) return block;
    }
    return nullptr;
  }

  bool try_deallocate(void* block, std::size_t bytes) noexcept override {
    const std::span whole(static_cast<std::byte*>(block), round_up(bytes, grain));
    const shared_segment* const segment = find(whole);
    if (segment == nullptr) return false;
    if (is_inherited()) return true;
    release_shared_pages(whole);
    const std::lock_guard lock(mutex_);
    arenas_[segment->number - 1].give_back(whole);
    return true;
  }

 private:
  /// A whole number of pages on any system.
  static constexpr std::size_t grain = 64 * kibibyte;
  static constexpr std::size_t shortest_segment = 64 * mebibyte;

  struct arena {
    struct gap {
      std::size_t start;
      std::size_t end;
    };

    [[nodiscard]] std::size_t offset_of(const std::byte* address) const {
      return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(segment.memory->bytes.data());
    }

    std::byte* take(std::size_t bytes) {
      if (gaps.capacity() < blocks + 2) gaps.reserve(2 * blocks + 2);  // For give_back().
      const auto fit = std::ranges::find_if(
          gaps, [bytes](const gap& each) { return each.end - each.start >= bytes; });
      if (fit == gaps.end()) return nullptr;
      std::byte* const block = segment.memory->bytes.data() + fit->start;
      fit->start += bytes;
      if (fit->start == fit->end) gaps.erase(fit);
      ++blocks;
      return block;
    }

    void give_back(std::span<const std::byte> block) {
      gap freed{offset_of(block.data()), offset_of(block.data()) + block.size()};
      auto next = std::ranges::lower_bound(gaps, freed.start, {}, &gap::end);
      for (; next != gaps.end() && next->start <= freed.end; next = gaps.erase(next))
        freed = {smaller(freed.start, next->start), larger(freed.end, next->end)};
      gaps.insert(next, freed);
      --blocks;
    }

    shared_segment segment;
    std::vector<gap> gaps;  ///< In order, and no two touch.
    std::size_t blocks = 0;
  };

  /// A forked child shares its parent's blocks, and must leave them alone.
  [[nodiscard]] bool is_inherited() const { return process_id() != process_; }

  bool add_arena(std::size_t least) {
    const std::uint32_t index = count_;
    if (index == arenas_.size()) return false;
    // The system promises shared memory of any size, but throws here if it could not supply it.
    ::operator delete(::operator new(least));
    const std::size_t bytes = std::max({least, mapped_, shortest_segment});
    try {
      descriptor file = make_shared_memory(bytes);
      auto memory = std::make_shared<mapping>(file, bytes);
      arenas_[index] = {{index + 1, std::move(file), std::move(memory)}, {{0, bytes}}};
    } catch (const std::system_error&) {
      return false;
    }
    mapped_ += bytes;
    count_.store(index + 1, std::memory_order_release);
    return true;
  }

  std::array<arena, shared_segment::most - 1> arenas_;
  std::atomic<std::uint32_t> count_{};
  std::size_t mapped_ = 0;
  std::mutex mutex_;
  int process_ = process_id();
};

}  // namespace coll::detail
