#pragma once

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>

#include "../base/immovable.hpp"
#include "descriptor.hpp"
#include "float_environment.hpp"
#include "signals.hpp"
#include "thread.hpp"

namespace coll::detail {

/// A thread that receives none of the application's signals, except those that it raises itself.
/// It starts with the default floating-point environment. Its body must not throw.
class background_thread : immovable {
 public:
  ~background_thread() { join(); }

  [[nodiscard]] bool is_started() const { return owner_ != 0; }

  /// Enough for the library's own code, whatever `ulimit -s` says.
  static constexpr std::size_t usual_stack = std::size_t{8} << 20;

  /// For a thread that runs the application's code in place of the calling thread.
  static std::size_t stack_like_caller() {
    return std::clamp(own_stack_bytes(), usual_stack, 32 * usual_stack);
  }

  void start(std::function<void()> body, std::size_t stack = usual_stack) {
    body_ = std::move(body);
    const signals_blocked inherited;
    pthread_attr_t sized{};
    ::pthread_attr_init(&sized);
    ::pthread_attr_setstacksize(&sized, stack);
    int failure = ::pthread_create(&thread_, &sized, enter, this);
    // The program's thread-local variables may not fit in that stack, or `ulimit -v` may forbid it.
    if (failure != 0) failure = ::pthread_create(&thread_, nullptr, enter, this);
    ::pthread_attr_destroy(&sized);
    if (failure != 0) throw_system_error(failure, "starting a thread");
    owner_ = ::getpid();
  }

  /// A forked child has this object but not its thread.
  void join() {
    const pid_t owner = std::exchange(owner_, 0);
    if (owner != 0 && owner == ::getpid()) ::pthread_join(thread_, nullptr);
  }

 private:
  static void* enter(void* self) noexcept {
    name_this_thread("coll");
    const default_float_environment own;
    static_cast<background_thread*>(self)->body_();
    name_this_thread("coll, ending");  // It may be listed past its join.
    return nullptr;
  }

  std::function<void()> body_;
  pthread_t thread_{};
  pid_t owner_ = 0;
};

}  // namespace coll::detail
