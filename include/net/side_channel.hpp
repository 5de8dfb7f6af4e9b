#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "wire.hpp"

namespace coll::detail {

/// A way that the ranks can already talk: the launcher's, or the application's. Both calls are
/// collective, and take at most `capacity` bytes.
class side_channel {
 public:
  static constexpr std::size_t capacity = 480;

  side_channel() = default;
  side_channel(const side_channel&) = delete;
  side_channel& operator=(const side_channel&) = delete;
  virtual ~side_channel() = default;

  /// Every rank's text, on rank 0 at least.
  virtual std::vector<std::string> gather(const std::string& mine) = 0;
  /// Rank 0's text.
  virtual std::string broadcast(const std::string& text) = 0;
};

class all_gather_channel final : public side_channel {
 public:
  using function = std::function<void(std::span<const std::byte>, std::span<std::byte>)>;

  all_gather_channel(int size, function all_gather)
      : size_(static_cast<std::size_t>(size)), all_gather_(std::move(all_gather)) {}

  std::vector<std::string> gather(const std::string& mine) override {
    constexpr std::size_t block = 512;
    std::string own = encode(mine);
    own.resize(block);
    std::string all(block * size_, '\xFF');
    all_gather_(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)));
    std::vector<std::string> texts(size_);
    for (std::size_t rank = 0; rank < size_; ++rank) {
      if (decode(std::string_view(all).substr(rank * block, block), texts[rank])) continue;
      throw std::runtime_error("the all-gather did not deliver the block of rank " +
                               std::to_string(rank));
    }
    return texts;
  }

  std::string broadcast(const std::string& text) override { return gather(text).front(); }

 private:
  std::size_t size_;
  function all_gather_;
};

/// A launcher's store of text, in which a get after a fence finds what was put before it.
class store_channel : public side_channel {
 public:
  std::vector<std::string> gather(const std::string& mine) final {
    const std::string key = next_key();
    put(key, to_hex(mine));
    fence();
    std::vector<std::string> texts;
    for (int rank = 0; rank_ == 0 && rank < size_; ++rank)
      texts.push_back(from_hex(get(rank, key)));
    return texts;
  }

  std::string broadcast(const std::string& text) final {
    const std::string key = next_key();
    if (rank_ == 0) put(key, to_hex(text));
    fence();
    return from_hex(get(0, key));
  }

 protected:
  store_channel(int rank, int size) : rank_(rank), size_(size) {}

  virtual void put(const std::string& key, const std::string& value) = 0;
  virtual void fence() = 0;
  virtual std::string get(int rank, const std::string& key) = 0;

  int rank_;
  int size_;

 private:
  /// A store outlives a connect, and forgets nothing. The count is the process's, across its shared
  /// objects.
  [[gnu::visibility("default")]] static std::string next_key() {
    static std::atomic<unsigned> used{};
    return "coll" + std::to_string(used++);
  }
};

}  // namespace coll::detail
