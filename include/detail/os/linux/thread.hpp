#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>
#include <cstddef>
#include <functional>
#include <thread>
#include <utility>

// Threads' names, stacks and cores, by glibc's extensions.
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

/// The core that the calling thread is on; negative if it is unknown.
inline int current_core() { return ::sched_getcpu(); }

/// Keeps the calling thread on that core, if it may.
inline void bind_this_thread(int core) {
  std::array<cpu_set_t, 8> sets{};
  CPU_SET_S(static_cast<std::size_t>(core), sizeof sets, sets.data());
  ::sched_setaffinity(0, sizeof sets, sets.data());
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
