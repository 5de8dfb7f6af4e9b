#pragma once

// Apart from process.hpp, to keep the macros of <elf.h> out of programs that use no GPU.
#include <sys/auxv.h>

#include <string>
#include <string_view>

#include "../process.hpp"

namespace coll::detail {

/// Unique among all processes. A pid alone repeats between containers, and the random bytes that
/// the kernel gives a program repeat across a fork.
inline std::string process_fingerprint() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string_view random(reinterpret_cast<const char*>(::getauxval(AT_RANDOM)), 16);
  return concat(random, process_id());
}

}  // namespace coll::detail
