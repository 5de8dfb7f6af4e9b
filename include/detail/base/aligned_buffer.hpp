#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

namespace coll::detail {

/// Page-aligned bytes that are left untouched, and so take no memory until they are used.
class aligned_buffer {
 public:
  static constexpr std::size_t alignment = 4096;

  aligned_buffer() = default;
  explicit aligned_buffer(std::size_t bytes) { grow(bytes); }

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Makes room for `bytes`, keeping the first `kept`.
  void grow(std::size_t bytes, std::size_t kept = 0) {
    if (bytes > size_) [[unlikely]] {
      move_to_larger(bytes, kept);
    }
  }

 private:
  [[gnu::noinline]] void move_to_larger(std::size_t bytes, std::size_t kept) {
    storage larger(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{alignment})));
    if (kept != 0) std::memcpy(larger.get(), data(), kept);
    data_ = std::move(larger);
    size_ = bytes;
  }

  struct deleter {
    void operator()(std::byte* bytes) const {
      ::operator delete(bytes, std::align_val_t{alignment});
    }
  };
  using storage = std::unique_ptr<std::byte, deleter>;

  storage data_;
  std::size_t size_ = 0;
};

}  // namespace coll::detail
