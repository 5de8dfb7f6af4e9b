#pragma once

namespace coll::detail {

/// A base for classes that cannot be copied or moved, because something holds their address.
struct immovable {
  immovable() = default;
  immovable(const immovable&) = delete;
  immovable& operator=(const immovable&) = delete;
};

/// Runs a function when it goes out of scope.
template <class Action>
class scope_exit : immovable {
 public:
  explicit scope_exit(Action action) : action_(action) {}
  ~scope_exit() { action_(); }

 private:
  Action action_;
};

}  // namespace coll::detail
