// Runs a grid: a thread for each block, and in it a fiber for each CUDA thread, in random order.
// This file is never instrumented: it tells ThreadSanitizer of the switches and barriers itself.

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "internal.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void* __tsan_get_current_fiber();
void* __tsan_create_fiber(unsigned flags);
void __tsan_destroy_fiber(void* fiber);
void __tsan_switch_to_fiber(void* fiber, unsigned flags);
void __tsan_acquire(void* address);
void __tsan_release(void* address);
}

thread_local constinit uint3 threadIdx{};
thread_local constinit uint3 blockIdx{};
thread_local constinit dim3 blockDim;
thread_local constinit dim3 gridDim;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace stand_in {
namespace {

void release([[maybe_unused]] char& edge) {
  if constexpr (under_tsan) __tsan_release(&edge);
}

void acquire([[maybe_unused]] char& edge) {
  if constexpr (under_tsan) __tsan_acquire(&edge);
}

struct fiber {
  enum class state { runnable, at_barrier, done };

  ucontext_t context{};
  void* for_tsan = nullptr;
  unsigned index = 0;
  state now = state::runnable;
};

/// A switch orders nothing, in ThreadSanitizer's eyes: only barriers and atomics do.
void switch_to(fiber& from, const fiber& to) {
  constexpr unsigned no_sync = 1;
  if constexpr (under_tsan) __tsan_switch_to_fiber(to.for_tsan, no_sync);
  ::swapcontext(&from.context, &to.context);
}

class block {
 public:
  static inline thread_local block* running = nullptr;

  block(const std::function<void()>& body, unsigned seed)
      : body_(body),
        random_(seed),
        fibers_(blockDim.x),
        stacks_(
            static_cast<char*>(::mmap(nullptr, fibers_.size() * stack_bytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    running = this;
    if constexpr (under_tsan) scheduler_.for_tsan = __tsan_get_current_fiber();
    for (unsigned index = 0; index < fibers_.size(); ++index) {
      fiber& each = fibers_[index];
      each.index = index;
      prepare(each.context, stacks_ + index * stack_bytes);
      if constexpr (under_tsan) each.for_tsan = __tsan_create_fiber(0);
      order_.push_back(&each);
    }
  }
  block(const block&) = delete;
  block& operator=(const block&) = delete;

  ~block() {
    if constexpr (under_tsan) {
      for (const fiber& each : fibers_) __tsan_destroy_fiber(each.for_tsan);
    }
    ::munmap(stacks_, fibers_.size() * stack_bytes);
    running = nullptr;
  }

  void run() {
    release(start_);
    for (unsigned idle_rounds = 0; count(fiber::state::done) < fibers_.size();) {
      std::ranges::shuffle(order_, random_);
      for (fiber* each : order_) resume(*each);
      if (count(fiber::state::runnable) > 0) {
        if (++idle_rounds < 200) {
          std::this_thread::yield();
        } else {
          ::usleep(20);
        }
      } else if (count(fiber::state::at_barrier) > 0) {
        open_barrier();
        idle_rounds = 0;
      }
    }
    acquire(end_);
  }

  bool barrier(bool vote) {
    char& edge = barriers_[generation_ % 2];
    votes_ = votes_ || vote;
    release(edge);
    park(fiber::state::at_barrier);
    acquire(edge);
    return outcome_;
  }

  void park(fiber::state next) {
    current_->now = next;
    switch_to(*current_, scheduler_);
  }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{256} << 10;

  static void prepare(ucontext_t& context, char* stack) {
    ::getcontext(&context);
    context.uc_stack = {stack, 0, stack_bytes};
    ::makecontext(&context, enter, 0);
  }

  static void enter() {
    acquire(running->start_);
    running->body_();
    release(running->end_);
    running->park(fiber::state::done);
  }

  void resume(fiber& next) {
    if (next.now != fiber::state::runnable) return;
    // Now and then another block gets in between two threads of this one.
    if (random_() % 64 == 0) std::this_thread::yield();
    current_ = &next;
    threadIdx = {next.index, 0, 0};
    switch_to(scheduler_, next);
  }

  void open_barrier() {
    if (count(fiber::state::done) > 0) {
      std::fputs("stand-in: a barrier was not reached by every thread\n", stderr);
      std::abort();
    }
    ++generation_;
    outcome_ = votes_;
    votes_ = false;
    for (fiber& each : fibers_) each.now = fiber::state::runnable;
  }

  [[nodiscard]] std::size_t count(fiber::state which) const {
    return static_cast<std::size_t>(std::ranges::count(fibers_, which, &fiber::now));
  }

  const std::function<void()>& body_;
  std::minstd_rand random_;
  std::vector<fiber> fibers_;
  char* stacks_;
  std::vector<fiber*> order_;
  fiber scheduler_;
  fiber* current_ = nullptr;
  unsigned generation_ = 0;
  bool votes_ = false;
  bool outcome_ = false;
  // Addresses on which ThreadSanitizer hangs the orderings.
  char start_ = 0;
  char end_ = 0;
  std::array<char, 2> barriers_{};
};

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body, unsigned seed) {
  std::vector<std::jthread> blocks;
  blocks.reserve(config.gridDim.x);
  for (unsigned index = 0; index < config.gridDim.x; ++index) {
    blocks.emplace_back([&, index] {
      gridDim = config.gridDim;
      blockDim = config.blockDim;
      blockIdx = {index, 0, 0};
      block(body, seed * 7919 + index + 1).run();
    });
  }
}

}  // namespace stand_in

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __syncthreads() { stand_in::block::running->barrier(false); }

int __syncthreads_or(int predicate) { return stand_in::block::running->barrier(predicate != 0); }

void __nanosleep(unsigned /*nanoseconds*/) {
  stand_in::block::running->park(stand_in::fiber::state::runnable);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
