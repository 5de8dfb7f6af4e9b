#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>

namespace coll::detail {

struct int_map_node {
  virtual ~int_map_node() = default;
};

/// An ordered map from integers to values, which keep their addresses. With append() it also serves
/// as a queue.
///
/// It exists for compile time. Each type of std::map, std::list or std::deque costs about a hundred
/// functions in every file that calls `connect`, and the control plane would need over thirty. All
/// int_maps share one std::map. As with a pointer, `const` does not reach the values.
template <class Key, class Value>
class int_map {
  using tree = std::map<std::uint64_t, std::unique_ptr<int_map_node>>;

 public:
  struct entry final : int_map_node {
    template <class... Arguments>
    explicit entry(Key given, Arguments&&... arguments)
        : key(given), value(static_cast<Arguments&&>(arguments)...) {}

    Key key;
    Value value;
  };

  struct iterator {
    tree::const_iterator at;

    entry& operator*() const { return static_cast<entry&>(*at->second); }
    void operator++() { ++at; }
    bool operator==(const iterator&) const = default;
  };

  [[nodiscard]] iterator begin() const { return {nodes_.begin()}; }
  [[nodiscard]] iterator end() const { return {nodes_.end()}; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] bool empty() const { return nodes_.empty(); }
  [[nodiscard]] bool contains(Key key) const { return find(key) != nullptr; }
  [[nodiscard]] entry& front() const { return *begin(); }
  [[nodiscard]] Value& at(Key key) const { return value_of(*nodes_.at(index(key))); }

  /// Null if the key is missing.
  [[nodiscard]] Value* find(Key key) const {
    const auto found = nodes_.find(index(key));
    return found == nodes_.end() ? nullptr : &value_of(*found->second);
  }

  /// The key's value. If it is missing, it is made from the arguments.
  template <class... Arguments>
  Value& try_emplace(Key key, Arguments&&... arguments) {
    if (Value* const found = find(key)) return *found;
    std::unique_ptr<int_map_node> made;
    made.reset(new entry(key, static_cast<Arguments&&>(arguments)...));
    return value_of(*(nodes_[index(key)] = std::move(made)));
  }

  Value& operator[](Key key) { return try_emplace(key); }

  /// Adds a value after all others.
  template <class... Arguments>
  Value& append(Arguments&&... arguments) {
    const auto key =
        static_cast<Key>(empty() ? 0 : static_cast<entry&>(*nodes_.rbegin()->second).key + 1);
    return try_emplace(key, static_cast<Arguments&&>(arguments)...);
  }

  /// Returns whether the key was there.
  bool erase(Key key) { return nodes_.erase(index(key)) != 0; }
  /// Erases the key and returns its value, or an empty value if it is missing.
  Value take(Key key) {
    Value taken = std::move(try_emplace(key));
    erase(key);
    return taken;
  }
  void pop_front() { nodes_.erase(nodes_.begin()); }
  void clear() { nodes_.clear(); }

  /// Erases the entries for which `matches(value)` is true.
  template <class Matches>
  void erase_if(const Matches& matches) {
    for (auto at = nodes_.begin(); at != nodes_.end();)
      at = matches(value_of(*at->second)) ? nodes_.erase(at) : std::next(at);
  }

 private:
  /// Keeps the keys' order, whether they are signed or not.
  static std::uint64_t index(Key key) {
    return static_cast<std::uint64_t>(key) ^ (std::is_signed_v<Key> ? 1ULL << 63 : 0);
  }
  static Value& value_of(int_map_node& node) { return static_cast<entry&>(node).value; }

  tree nodes_;
};

/// A queue whose values keep their addresses.
template <class Value>
using stable_list = int_map<std::int64_t, Value>;

}  // namespace coll::detail
