#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <thread>
#include <utility>

namespace coll::detail {

/// Starts a thread that takes none of the application's signals.
inline std::thread start_quiet_thread(std::function<void()> body) {
  struct blocked {
    sigset_t before{};
    blocked() {
      sigset_t all{};
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    blocked(const blocked&) = delete;
    blocked& operator=(const blocked&) = delete;
    ~blocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const scope;
  return std::thread(std::move(body));
}

}  // namespace coll::detail
