#pragma once

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <system_error>
#include <utility>

namespace coll::detail {

/// A thread that takes none of the application's signals. Its body must not throw.
class quiet_thread {
 public:
  quiet_thread() = default;
  quiet_thread(const quiet_thread&) = delete;
  quiet_thread& operator=(const quiet_thread&) = delete;
  ~quiet_thread() { join(); }

  [[nodiscard]] bool is_started() const { return owner_ != 0; }

  void start(std::function<void()> body) {
    body_ = std::move(body);
    sigset_t all{};
    sigset_t before{};
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = ::pthread_create(&thread_, nullptr, enter, this);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (failure != 0)
      throw std::system_error(failure, std::generic_category(), "starting a thread");
    owner_ = ::getpid();
  }

  /// A forked child has this object but not its thread.
  void join() {
    const pid_t owner = std::exchange(owner_, 0);
    if (owner != 0 && owner == ::getpid()) ::pthread_join(thread_, nullptr);
  }

 private:
  static void* enter(void* self) noexcept {
    ::pthread_setname_np(::pthread_self(), "coll");
    static_cast<quiet_thread*>(self)->body_();
    ::pthread_setname_np(::pthread_self(), "coll, ending");  // It may be listed past its join.
    return nullptr;
  }

  std::function<void()> body_;
  pthread_t thread_{};
  pid_t owner_ = 0;
};

}  // namespace coll::detail
