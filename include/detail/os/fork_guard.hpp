#pragma once

#include <pthread.h>
#include <unistd.h>

#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "system.hpp"

namespace coll::detail {

/// Stops a forked child from using something of its parent's. A socket left open in the child would
/// hide the parent's death, and a communicator used there would take the parent's messages.
///
/// Fork handlers take no argument, so each copy of the library has a list of its guards.
class fork_guard {
 public:
  fork_guard() = default;
  /// The guard must be destroyed before the socket is closed.
  explicit fork_guard(int socket) : entry_(enlist({.socket = socket})) {}
  /// `in_child` must take no lock and allocate nothing.
  explicit fork_guard(std::function<void()> in_child)
      : entry_(enlist({.in_child = std::move(in_child)})) {}

 private:
  struct entry {
    int socket = -1;
    std::function<void()> in_child{};
    entry* next = nullptr;
    entry** link = nullptr;  ///< What points to this one.
  };

  struct delist {
    void operator()(entry* gone) const {
      const std::unique_ptr<entry> owned(gone);
      const std::lock_guard lock(list_mutex);
      *gone->link = gone->next;
      if (gone->next != nullptr) gone->next->link = gone->link;
    }
  };

  static entry* enlist(const entry& made) {
    [[maybe_unused]] static const int registered =
        ::pthread_atfork([] { list_mutex.lock(); }, [] { list_mutex.unlock(); }, enter_child);
    auto* const added = new entry(made);
    const std::lock_guard lock(list_mutex);
    added->link = &first;
    added->next = std::exchange(first, added);
    if (added->next != nullptr) added->next->link = &added->next;
    return added;
  }

  /// A socket's number stays taken, since its owner may yet close it.
  static void enter_child() {
    const int filler = first != nullptr ? open_filler() : -1;
    for (entry* each = first; each != nullptr; each = each->next) {
      if (each->socket >= 0) replace_descriptor(std::exchange(each->socket, -1), filler);
      if (each->in_child) each->in_child();
    }
    if (filler >= 0) ::close(filler);
    list_mutex.unlock();
  }

  static inline std::mutex list_mutex;
  static inline entry* first = nullptr;

  std::unique_ptr<entry, delist> entry_;
};

}  // namespace coll::detail
