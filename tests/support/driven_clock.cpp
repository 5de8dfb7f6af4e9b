// A driver process watches the threads' states in /proc. When none can run, it moves the clock to
// the first wake-up time and interrupts the calls that are due with a signal. The driver is no
// thread, because under ThreadSanitizer a process with threads cannot fork ranks.

#include "driven_clock.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include "driven_clock_state.hpp"
#include "job.hpp"

namespace test {
namespace {

using namespace clock_state;

struct thread_state {
  pid_t process;
  char letter;  ///< As in ps.
};
using thread_states = std::map<pid_t, thread_state>;

/// 'X' if it has gone.
char read_state(int folder, const std::string& thread) {
  std::array<char, 64> bytes{};
  const int file = ::openat(folder, (thread + "/stat").c_str(), O_RDONLY);
  if (file < 0) return 'X';
  const bool has_text = ::read(file, bytes.data(), bytes.size() - 1) > 0;
  ::close(file);
  const std::string_view text(bytes.data());
  return has_text ? text.at(text.rfind(')') + 2) : 'X';
}

/// Returns false as soon as it finds a thread that is not asleep, stopped or dead.
bool find_all_asleep(shared_state& state, thread_states& found) {
  for (std::atomic<pid_t>& entry : state.processes) {
    const pid_t process = entry.load(relaxed);
    if (process == 0) continue;
    const std::string path = "/proc/" + std::to_string(process) + "/task";
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
    if (!folder) {
      entry.store(0, relaxed);
      return false;  // Its end may have woken a thread that was seen before.
    }
    while (const dirent* each = ::readdir(folder.get())) {
      if (each->d_name[0] == '.') continue;
      const char letter = read_state(::dirfd(folder.get()), each->d_name);
      if (letter != 'S' && letter != 'T' && letter != 'Z') return false;
      found[std::stoi(each->d_name)] = {process, letter};
    }
  }
  return true;
}

/// A stopped thread is woken only to be continued.
bool can_wake(const sleeper& each, const thread_state& thread) {
  return thread.letter == (each.signal.load(relaxed) == SIGCONT ? 'T' : 'S');
}

/// Moves the clock, if every thread is asleep, and returns how far.
nanoseconds try_step(shared_state& state) {
  const std::uint64_t waits = state.waits.load(relaxed);
  thread_states threads;
  if (!find_all_asleep(state, threads)) return {};

  nanoseconds step = longest_step;
  std::multimap<nanoseconds, std::pair<pid_t, int>> wakeable;
  for (sleeper& each : state.sleepers) {
    pid_t id = each.thread.load(relaxed);
    if (id == 0) continue;
    const auto thread = threads.find(id);
    if (thread == threads.end()) {
      // It was killed in its sleep, unless it is new.
      if (::kill(id, 0) != 0) each.thread.compare_exchange_strong(id, 0, relaxed);
    } else if (can_wake(each, thread->second)) {
      const nanoseconds due = each.due.load(relaxed);
      wakeable.emplace(due, std::pair(id, each.signal.load(relaxed)));
      step = std::clamp(due - state.now(), yield_time, step);
    }
  }
  // A thread that has gone to sleep meanwhile may have woken one that was seen before.
  if (state.waits.load(relaxed) != waits) return {};

  state.time.fetch_add(step.count(), relaxed);
  state.steps.fetch_add(1, relaxed);
  for (const auto& [due, whom] : wakeable) {
    if (due > state.now()) break;
    ::tgkill(threads.at(whom.first).process, whom.first, whom.second);
  }
  return step;
}

[[noreturn]] void drive(shared_state& state) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int each : {SIGABRT, SIGSEGV, SIGTERM, SIGINT}) std::signal(each, SIG_DFL);
  for (nanoseconds nap{};;) {
    const nanoseconds step = try_step(state);
    nap = step != 0ns ? step / driven_clock::top_speed
                      : std::clamp<nanoseconds>(nap * 3 / 2, 100us, 2ms);
    pause_in_real_time(std::chrono::ceil<std::chrono::microseconds>(nap));
  }
}

}  // namespace

driven_clock::driven_clock() {
  expect(!is_in_use(), "there is a driven clock already");
  void* const memory = ::mmap(nullptr, sizeof(shared_state), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  expect(memory != MAP_FAILED, "mmap");
  auto& state = *new (memory) shared_state{};
  state.time.store(unwrapped::steady_now().time_since_epoch().count(), relaxed);
  state.system_offset = unwrapped::system_now().time_since_epoch() - state.now();
  add_process(state, ::getpid());

  // SA_RESTART spares every call but the timed waits, which the kernel never restarts.
  struct sigaction action{};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(wake_signal, &action, nullptr);

  driver_ = unwrapped::fork();
  expect(driver_ >= 0, "fork");
  if (driver_ == 0) drive(state);
  current_state.store(&state, relaxed);
}

driven_clock::~driven_clock() {
  shared_state* const state = current_state.exchange(nullptr, relaxed);
  state->has_ended.store(true, relaxed);
  ::kill(driver_, SIGKILL);
  ::waitpid(driver_, nullptr, 0);
  ::munmap(state, sizeof(shared_state));
}

bool driven_clock::is_in_use() { return driven() != nullptr; }

void pause_in_real_time(std::chrono::microseconds time) {
  timespec left = to_timespec(time);
  while (unwrapped::nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

void freeze(std::chrono::milliseconds time) {
  announce_thaw();
  if (shared_state* const state = driven()) {
    const wake_up entered(*state, state->now() + time, SIGCONT);
    std::raise(SIGSTOP);
    return;
  }
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  timer_t timer{};
  expect(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create");
  // It repeats, should it first come before the stop.
  const itimerspec when{to_timespec(10ms), to_timespec(time)};
  expect(::timer_settime(timer, 0, &when, nullptr) == 0, "timer_settime");
  std::raise(SIGSTOP);
  ::timer_delete(timer);
}

}  // namespace test
