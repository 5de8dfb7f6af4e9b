// Runs a grid: a thread for each block, and in it a fiber for each CUDA thread, in random order.
// This file is never instrumented: it tells ThreadSanitizer of the switches and barriers itself.

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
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
  unsigned barrier = 0;  ///< That it is at.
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

  block(const std::function<void()>& body, int device, unsigned seed)
      : body_(body),
        device_(device),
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
    while (count(fiber::state::done) < fibers_.size() && !has_faulted(device_)) {
      if (count(fiber::state::runnable) == 0) refuse_barrier("was not reached by every thread");
      std::ranges::shuffle(order_, random_);
      for (fiber* each : order_) resume(*each);
      if (++idle_rounds_ > 200) {
        ::usleep(20);
      } else if (idle_rounds_ > 1) {
        std::this_thread::yield();
      }
    }
    acquire(end_);
  }

  bool wait_at(unsigned id, unsigned threads, bool vote) {
    if (id >= barriers_.size() || threads % warpSize != 0)
      refuse_barrier("is not one of whole warps");
    barrier& own = barriers_[id];
    if (own.arrived++ != 0 && own.expected != threads) refuse_barrier("was given two counts");
    own.expected = threads;
    char& edge = own.edges[own.generation % 2];
    own.votes = own.votes || vote;
    release(edge);
    current_->barrier = id;
    const bool is_last = own.arrived == threads;
    if (is_last) open(id);
    park(is_last ? fiber::state::runnable : fiber::state::at_barrier);
    acquire(edge);
    return own.outcome;
  }

  [[noreturn]] void trap() {
    set_faulted(device_);
    park(fiber::state::done);
    std::abort();
  }

  void park(fiber::state next) {
    current_->now = next;
    switch_to(*current_, scheduler_);
  }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{256} << 10;

  struct barrier {
    unsigned arrived = 0;
    unsigned expected = 0;
    unsigned generation = 0;
    bool votes = false;
    bool outcome = false;
    std::array<char, 2> edges{};  ///< On which ThreadSanitizer hangs the orderings.
  };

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

  [[noreturn]] static void refuse_barrier(const char* why) {
    std::fprintf(stderr, "stand-in: a barrier %s\n", why);
    std::abort();
  }

  void open(unsigned id) {
    barrier& own = barriers_[id];
    own.arrived = 0;
    ++own.generation;
    own.outcome = own.votes;
    own.votes = false;
    idle_rounds_ = 0;
    for (fiber& each : fibers_) {
      if (each.now == fiber::state::at_barrier && each.barrier == id)
        each.now = fiber::state::runnable;
    }
  }

  [[nodiscard]] std::size_t count(fiber::state which) const {
    return static_cast<std::size_t>(std::ranges::count(fibers_, which, &fiber::now));
  }

  const std::function<void()>& body_;
  int device_;
  std::minstd_rand random_;
  std::vector<fiber> fibers_;
  char* stacks_;
  std::vector<fiber*> order_;
  fiber scheduler_;
  fiber* current_ = nullptr;
  unsigned idle_rounds_ = 0;
  std::array<barrier, 16> barriers_{};
  char start_ = 0;
  char end_ = 0;
};

// Counting is relaxed, so that it orders nothing between blocks.
std::array<std::atomic<int>, 16> resident_blocks;
std::atomic<long> fences_made;

void become_resident(std::atomic<int>& resident) {
  for (;; ::usleep(50)) {
    int held = resident.load(std::memory_order_relaxed);
    if (held < 2 * pretended().processors && !pretended().hangs &&
        resident.compare_exchange_strong(held, held + 1, std::memory_order_relaxed)) {
      return;
    }
  }
}

}  // namespace

long fences() { return fences_made.load(std::memory_order_relaxed); }

void count_fence() {
  if (block::running != nullptr) fences_made.fetch_add(1, std::memory_order_relaxed);
}

// A fence and its store have no switch of fibers between them.
bool set_fenced(bool fenced) {
  static thread_local bool is_fenced = false;
  const bool before = is_fenced;
  is_fenced = fenced;
  return before;
}

void copy_unseen(void* to, const void* from, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; ++at)
    static_cast<volatile char*>(to)[at] = static_cast<const volatile char*>(from)[at];
}

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body, int device,
              unsigned seed) {
  std::atomic<int>& resident = resident_blocks.at(static_cast<std::size_t>(device));
  std::vector<std::jthread> blocks;
  blocks.reserve(config.gridDim.x);
  for (unsigned index = 0; index < config.gridDim.x; ++index) {
    become_resident(resident);
    blocks.emplace_back([&, index] {
      gridDim = config.gridDim;
      blockDim = config.blockDim;
      blockIdx = {index, 0, 0};
      block(body, device, seed * 7919 + index + 1).run();
      resident.fetch_sub(1, std::memory_order_relaxed);
    });
  }
}

}  // namespace stand_in

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __barrier_sync_count(unsigned id, unsigned threads) {
  stand_in::block::running->wait_at(id, threads, false);
}

void __syncthreads() { __barrier_sync_count(0, blockDim.x); }

int __syncthreads_or(int predicate) {
  return stand_in::block::running->wait_at(0, blockDim.x, predicate != 0);
}

void __trap() { stand_in::block::running->trap(); }

void __nanosleep(unsigned /*nanoseconds*/) {
  stand_in::block::running->park(stand_in::fiber::state::runnable);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
