// The linker's --wrap option sends the program's readings of the clock, and its timed waits, here.
// Unless a driven_clock lives, each call is passed on unchanged. Otherwise a thread that waits
// enters its wake-up time in the driver's table, and then makes the real call.

#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "driven_clock_state.hpp"
#include "socket_faults.hpp"

namespace test::wrapped {
namespace {

using namespace clock_state;

/// The limit of each real wait, after which a sleeper looks whether the driver is still there.
constexpr timespec real_limit{1, 0};

/// Repeats `wait`, which returns 0 when `real_limit` has passed and -1 on an error, until it has a
/// result. Returns 0 if `length` passes first.
template <class Wait>
long wait_at_most(shared_state& state, nanoseconds length, const Wait& wait) {
  // On whole milliseconds, so that one step wakes many.
  const nanoseconds due = std::chrono::ceil<std::chrono::milliseconds>(state.now() + length);
  const wake_up entered(state, due);
  do {
    const long result = wait();
    if (result > 0 || (result < 0 && errno != EINTR)) return result;
  } while (state.now() < due && !state.has_ended.load(relaxed));
  return 0;
}

}  // namespace

std::chrono::steady_clock::time_point steady_now() asm(
    "__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
std::chrono::steady_clock::time_point steady_now() {
  shared_state* const state = driven();
  if (state == nullptr) return unwrapped::steady_now();
  return std::chrono::steady_clock::time_point(state->read());
}

/// A trace aligns its ranks by this clock, so it keeps step with the other.
std::chrono::system_clock::time_point system_now() asm(
    "__wrap__ZNSt6chrono3_V212system_clock3nowEv");
std::chrono::system_clock::time_point system_now() {
  shared_state* const state = driven();
  if (state == nullptr) return unwrapped::system_now();
  return std::chrono::system_clock::time_point(state->read() + state->system_offset);
}

int nanosleep(const timespec* length, timespec* left) asm("__wrap_nanosleep");
int nanosleep(const timespec* length, timespec* left) {
  shared_state* const state = driven();
  if (state == nullptr) return unwrapped::nanosleep(length, left);
  return static_cast<int>(wait_at_most(*state, length_of(*length),
                                       [] { return unwrapped::nanosleep(&real_limit, nullptr); }));
}

/// A thread that only yields would stop the clock, so it naps instead. The naps start short, since
/// its peer may answer at once, and grow until the driver has found every thread asleep.
int sched_yield() asm("__wrap_sched_yield");
int sched_yield() {
  shared_state* const state = driven();
  if (state == nullptr) return unwrapped::sched_yield();
  thread_local std::uint64_t last_step = 0;
  thread_local nanoseconds nap{};
  const std::uint64_t step = state->steps.load(relaxed);
  if (std::exchange(last_step, step) != step) nap = {};
  nap = std::clamp<nanoseconds>(2 * nap, 50us, 100ms);
  const wake_up entered(*state, state->now() + yield_time);
  const timespec length = to_timespec(nap);
  unwrapped::nanosleep(&length, nullptr);
  return 0;
}

int ppoll(pollfd* watched, nfds_t count, const timespec* limit,
          const sigset_t* mask) asm("__wrap_ppoll");
int ppoll(pollfd* watched, nfds_t count, const timespec* limit, const sigset_t* mask) {
  shared_state* const state = driven();
  if (state == nullptr || limit == nullptr || length_of(*limit) == 0ns)
    return unwrapped::ppoll(watched, count, limit, mask);
  return static_cast<int>(wait_at_most(*state, length_of(*limit), [&] {
    return unwrapped::ppoll(watched, count, &real_limit, mask);
  }));
}

#ifdef COLL_PORTABLE_POSIX
int poll(pollfd* watched, nfds_t count, int limit) asm("__wrap_poll");
int poll(pollfd* watched, nfds_t count, int limit) {
  if (driven() == nullptr || limit <= 0) return unwrapped::poll(watched, count, limit);
  const timespec length = to_timespec(std::chrono::milliseconds(limit));
  return wrapped::ppoll(watched, count, &length, nullptr);
}

/// No signal ends this wait, so it returns after each short nap, as a condition variable may. Its
/// caller then reads the driven clock, which `due` is on.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* due) asm("__wrap_pthread_cond_clockwait");
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* due) {
  shared_state* const state = driven();
  if (state == nullptr) return unwrapped::pthread_cond_clockwait(condition, mutex, clock, due);
  const wake_up entered(*state, length_of(*due));
  const timespec soon = to_timespec(unwrapped::steady_now().time_since_epoch() + 1ms);
  unwrapped::pthread_cond_clockwait(condition, mutex, clock, &soon);
  return 0;
}
#endif

int epoll_wait(int set, epoll_event* events, int count, int limit) asm("__wrap_epoll_wait");
int epoll_wait(int set, epoll_event* events, int count, int limit) {
  shared_state* const state = driven();
  if (state == nullptr || limit <= 0) return unwrapped::epoll_wait(set, events, count, limit);
  return static_cast<int>(wait_at_most(*state, std::chrono::milliseconds(limit), [&] {
    return unwrapped::epoll_wait(set, events, count, static_cast<int>(length_of(real_limit) / 1ms));
  }));
}

/// Without a timer descriptor, Asio gives its next timer to epoll_wait as the limit.
int timerfd_create(int clock, int flags) asm("__wrap_timerfd_create");
int timerfd_create(int clock, int flags) {
  if (driven() == nullptr) return unwrapped::timerfd_create(clock, flags);
  errno = ENOSYS;
  return -1;
}

/// On x86-64 and AArch64, variadic integers and pointers are passed as named ones are.
long syscall(long number, void* word, long operation, long value, const timespec* limit, long fifth,
             long sixth) asm("__wrap_syscall");
long syscall(long number, void* word, long operation, long value, const timespec* limit, long fifth,
             long sixth) {
  shared_state* const state = driven();
  if (state == nullptr || number != SYS_futex ||
      (static_cast<int>(operation) & FUTEX_CMD_MASK) != FUTEX_WAIT || limit == nullptr)
    return unwrapped::syscall(number, word, operation, value, limit, fifth, sixth);
  const long result = wait_at_most(*state, length_of(*limit), [&]() -> long {
    if (unwrapped::syscall(SYS_futex, word, operation, value, &real_limit, 0L, 0L) == 0) return 1;
    return errno == ETIMEDOUT ? 0 : -1;
  });
  if (result == 0) errno = ETIMEDOUT;
  return result > 0 ? 0 : -1;
}

/// The parent lists the child, so that the clock cannot move before the child has first run.
pid_t fork() asm("__wrap_fork");
pid_t fork() {
  const pid_t child = unwrapped::fork();
  if (shared_state* const state = driven(); state != nullptr && child > 0)
    add_process(*state, child);
  return child;
}

ssize_t real_sendmsg(int socket, const msghdr* message, int flags) asm("__real_sendmsg");
ssize_t sendmsg(int socket, const msghdr* message, int flags) asm("__wrap_sendmsg");
ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  if (sends_without_buffers <= 0) return real_sendmsg(socket, message, flags);
  --sends_without_buffers;
  errno = ENOBUFS;
  return -1;
}

}  // namespace test::wrapped
