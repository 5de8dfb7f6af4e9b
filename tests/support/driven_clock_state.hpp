#pragma once

// What a driven clock's driver shares with the threads that sleep by it. Every atomic access is
// relaxed, so that the clock hides no race from ThreadSanitizer.

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

// The functions that are wrapped.
namespace test::unwrapped {
std::chrono::steady_clock::time_point steady_now() asm(
    "__real__ZNSt6chrono3_V212steady_clock3nowEv");
std::chrono::system_clock::time_point system_now() asm(
    "__real__ZNSt6chrono3_V212system_clock3nowEv");
int nanosleep(const timespec* length, timespec* left) asm("__real_nanosleep");
int sched_yield() asm("__real_sched_yield");
int ppoll(pollfd* watched, nfds_t count, const timespec* limit,
          const sigset_t* mask) asm("__real_ppoll");
int poll(pollfd* watched, nfds_t count, int limit) asm("__real_poll");
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* due) asm("__real_pthread_cond_clockwait");
int epoll_wait(int set, epoll_event* events, int count, int limit) asm("__real_epoll_wait");
int timerfd_create(int clock, int flags) asm("__real_timerfd_create");
long syscall(long number, ...) asm("__real_syscall");
pid_t fork() asm("__real_fork");
}  // namespace test::unwrapped

namespace test::clock_state {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
inline constexpr std::memory_order relaxed = std::memory_order_relaxed;

/// Each reading moves the clock this far, so that a loop which spins for a set time ends.
inline constexpr nanoseconds reading_time = 100ns;
/// The most that a yield takes, and the driver's shortest step.
inline constexpr nanoseconds yield_time = 250us;
/// /proc gives no snapshot, so now and then the driver misses a thread that has just been woken.
/// This bounds the error.
inline constexpr nanoseconds longest_step = 10ms;
/// Nothing else here uses it, and it does no harm where it has no handler.
inline constexpr int wake_signal = SIGURG;

struct sleeper {
  std::atomic<pid_t> thread;  ///< 0 if the entry is free.
  std::atomic<nanoseconds> due;
  std::atomic<int> signal;  ///< That ends the sleep.
};

struct shared_state {
  std::atomic<std::int64_t> time;  ///< Nanoseconds, as on the steady clock.
  nanoseconds system_offset;
  std::atomic<bool> has_ended;
  std::atomic<std::uint64_t> steps;
  std::atomic<std::uint64_t> waits;  ///< How many have begun.
  std::array<std::atomic<pid_t>, 256> processes;
  std::array<sleeper, 512> sleepers;

  [[nodiscard]] nanoseconds now() const { return nanoseconds(time.load(relaxed)); }
  nanoseconds read() { return nanoseconds(time.fetch_add(reading_time.count(), relaxed)); }
};

inline std::atomic<shared_state*> current_state;

/// Null on the machine's clock, to which a process that outlives its test returns.
inline shared_state* driven() {
  shared_state* const state = current_state.load(relaxed);
  return state != nullptr && !state->has_ended.load(relaxed) ? state : nullptr;
}

[[noreturn]] inline void give_up(const char* why) {
  std::fprintf(stderr, "driven clock: %s\n", why);
  std::abort();
}

inline bool claim(std::atomic<pid_t>& entry, pid_t id) {
  pid_t none = 0;
  return entry.load(relaxed) == 0 && entry.compare_exchange_strong(none, id, relaxed);
}

inline void add_process(shared_state& state, pid_t process) {
  for (std::atomic<pid_t>& entry : state.processes) {
    if (claim(entry, process)) return;
  }
  give_up("too many processes");
}

/// While this lives, the driver sends this thread `signal` once the clock has reached `due`.
class wake_up {
 public:
  wake_up(shared_state& state, nanoseconds due, int signal = wake_signal) {
    sigset_t wanted{};  // The library's threads block every signal.
    ::sigemptyset(&wanted);
    ::sigaddset(&wanted, wake_signal);
    ::pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
    const pid_t thread = ::gettid();
    for (sleeper& each : state.sleepers) {
      if (!claim(each.thread, thread)) continue;
      entry_ = &each;
      each.due.store(due, relaxed);
      each.signal.store(signal, relaxed);
      state.waits.fetch_add(1, relaxed);
      return;
    }
    give_up("too many sleeping threads");
  }
  wake_up(const wake_up&) = delete;
  wake_up& operator=(const wake_up&) = delete;
  ~wake_up() { entry_->thread.store(0, relaxed); }

 private:
  sleeper* entry_ = nullptr;
};

inline nanoseconds length_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

inline timespec to_timespec(nanoseconds time) { return {time / 1s, (time % 1s).count()}; }

}  // namespace test::clock_state
