#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <thread>
#include <utility>

// Threads' names and stacks, by glibc's extensions.
namespace coll::detail {

inline void name_this_thread(const char* name) { ::pthread_setname_np(::pthread_self(), name); }

/// The size of the calling thread's stack; 0 if it is unknown.
inline std::size_t own_stack_bytes() {
  std::size_t bytes = 0;
  if (pthread_attr_t own{}; ::pthread_getattr_np(::pthread_self(), &own) == 0) {
    ::pthread_attr_getstacksize(&own, &bytes);
    ::pthread_attr_destroy(&own);
  }
  return bytes;
}

/// A thread for the application's code, with a stack like that of a program's first thread.
class program_thread {
 public:
  void start(std::function<void()> body) { thread_ = std::thread(std::move(body)); }

  /// Does nothing unless it was started.
  void join() {
    if (thread_.joinable()) thread_.join();
  }

 private:
  std::thread thread_;
};

}  // namespace coll::detail
