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

#include "../../detail/base/immovable.hpp"
#include "../../detail/base/serialization.hpp"
#include "../../detail/base/text.hpp"

namespace coll::detail {

/// A way in which the ranks can already talk, through their launcher or their application. They use
/// it to learn where rank 0 listens. Both calls are collective, and take at most 480 bytes.
class side_channel : immovable {
 public:
  virtual ~side_channel() = default;

  /// Every rank's text, on rank 0 at least.
  virtual std::vector<std::string> gather(const std::string& mine) = 0;
  /// Rank 0's text.
  virtual std::string broadcast(const std::string& text) = 0;
};

/// The all-gather that an application gives to `connect_through`.
template <class = void>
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
      throw std::runtime_error(concat("the all-gather did not deliver the block of rank ", rank));
    }
    return texts;
  }

  std::string broadcast(const std::string& text) override { return gather(text).front(); }

 private:
  std::size_t size_;
  function all_gather_;
};

inline constexpr const char* too_late_for_launcher =
    "this process is exiting, and has already left the launcher; connect before main returns, or "
    "set COLL_ROOT";

/// A launcher's key-value store, in which a get after a fence finds what was put before it.
class store_channel : public side_channel {
 public:
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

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
  /// A store outlives a connect, and forgets nothing, so each use needs a new key. All the shared
  /// objects of a process use one count.
  [[gnu::visibility("default")]] static std::string next_key() {
    static std::atomic<unsigned> used{};
    return concat("coll", used++);
  }
};

}  // namespace coll::detail
