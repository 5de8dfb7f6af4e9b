#pragma once

#include <sched.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <ctime>
#include <string>

#include "../base/serialization.hpp"
#include "../base/text.hpp"
#include "descriptor.hpp"

// This process: who it is, random bytes, and giving up the processor.
namespace coll::detail {

inline int process_id() { return ::getpid(); }
inline unsigned user_id() { return ::geteuid(); }

/// 128 random bits, in hexadecimal.
inline std::string random_token() {
  std::array<char, 16> bytes{};
  ssize_t got = 0;
  do {
    got = ::getrandom(bytes.data(), bytes.size(), 0);
  } while (got < 0 && errno == EINTR);
  checked(got, "getrandom");
  return to_hex({bytes.data(), bytes.size()});
}

inline void yield_processor() { ::sched_yield(); }

inline timespec to_timespec(std::chrono::microseconds time) {
  return {time.count() / 1'000'000, time.count() % 1'000'000 * 1000};
}

/// A signal may cut it short.
inline void sleep_for(std::chrono::microseconds time) {
  const timespec length = to_timespec(time);
  ::nanosleep(&length, nullptr);
}

}  // namespace coll::detail
