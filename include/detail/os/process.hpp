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

inline std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// 128 random bits, in hexadecimal.
inline std::string random_token() {
  std::array<char, 16> bytes{};
  checked(::getentropy(bytes.data(), bytes.size()), "getentropy");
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
