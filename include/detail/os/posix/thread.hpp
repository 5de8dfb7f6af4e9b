#pragma once

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>

#include "../../base/bits.hpp"
#include "../../base/immovable.hpp"
#include "../descriptor.hpp"
#include "extensions.hpp"

// Threads' names, stacks and cores. On macOS a new thread has only 512 KiB, whatever `ulimit -s`
// says.
namespace coll::detail {

inline void name_this_thread(const char* name) { set_thread_name(name); }

/// POSIX does not tell the size of a thread's stack, so this is the limit on the first thread's.
/// It is in whole pages, as macOS demands of a new stack.
inline std::size_t own_stack_bytes() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_STACK, &limit);
  return round_up(std::clamp<rlim_t>(limit.rlim_cur, mebibyte, 64 * mebibyte), mebibyte);
}

/// POSIX has no way to tell which core a thread is on, or to choose it.
inline int current_core() { return -1; }
inline void bind_this_thread(int /*core*/) {}

/// A thread for the application's code, with a stack like that of a program's first thread.
class program_thread : immovable {
 public:
  void start(std::function<void()> body) {
    body_ = std::move(body);
    pthread_attr_t sized{};
    ::pthread_attr_init(&sized);
    ::pthread_attr_setstacksize(&sized, own_stack_bytes());
    const int failure = ::pthread_create(&thread_, &sized, enter, this);
    ::pthread_attr_destroy(&sized);
    if (failure != 0) throw_system_error(failure, "starting a thread");
    is_started_ = true;
  }

  /// Does nothing unless it was started.
  void join() {
    if (std::exchange(is_started_, false)) ::pthread_join(thread_, nullptr);
  }

 private:
  static void* enter(void* self) noexcept {
    static_cast<program_thread*>(self)->body_();
    return nullptr;
  }

  std::function<void()> body_;
  pthread_t thread_{};
  bool is_started_ = false;
};

}  // namespace coll::detail
