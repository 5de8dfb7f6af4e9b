#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <utility>

#include "../coll/error.hpp"
#include "../detail/ledger.hpp"

namespace coll::detail {

/// While it lives, keeps something of this process's from a child that is forked: a socket, which
/// would hide this process's death, or a communicator, whose messages the child would take.
///
/// Fork handlers take no argument, so each copy of the library has a list of its guards.
class fork_guard {
 public:
  fork_guard() = default;
  /// It must go before the socket is closed.
  explicit fork_guard(int socket) : entry_(enlist({.socket = socket})) {}
  /// In the child the communicator fails with `cause`.
  fork_guard(ledger& book, const error& cause) : entry_(enlist({.book = &book, .cause = &cause})) {}

 private:
  struct entry {
    int socket = -1;
    ledger* book = nullptr;
    const error* cause = nullptr;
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
    const int filler = first != nullptr ? ::eventfd(0, EFD_CLOEXEC) : -1;
    for (entry* each = first; each != nullptr; each = each->next) {
      if (each->socket >= 0) ::dup3(filler, std::exchange(each->socket, -1), O_CLOEXEC);
      if (each->book != nullptr) each->book->disown(*each->cause);
    }
    if (filler >= 0) ::close(filler);
    list_mutex.unlock();
  }

  static inline std::mutex list_mutex;
  static inline entry* first = nullptr;

  std::unique_ptr<entry, delist> entry_;
};

}  // namespace coll::detail
