#pragma once

#include <cstddef>
#include <cstdint>

#include "../../detail/base/int_map.hpp"

namespace coll::detail {

/// Bounds how many finished entries a map keeps. They are kept at all only for messages that are
/// still on their way.
class recent_keys {
 public:
  explicit recent_keys(std::size_t most) : most_(most) {}

  /// The entry with this key has finished.
  void add(std::uint64_t key) { keys_.append(key); }

  /// Erases the entries that finished first, while there are too many.
  template <class Value>
  void trim(int_map<std::uint64_t, Value>& entries) {
    while (keys_.size() > most_) entries.erase(keys_.take(keys_.front().key));
  }

 private:
  std::size_t most_;
  stable_list<std::uint64_t> keys_;
};

}  // namespace coll::detail
