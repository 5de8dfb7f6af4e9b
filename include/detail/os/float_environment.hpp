#pragma once

#include <cfenv>
#include <cstring>

#include "../base/immovable.hpp"

// A thread's rounding mode, floating-point traps and flags, and whether it flushes denormals.
namespace coll::detail {

/// A copy of the environment of the thread that makes it.
class float_environment {
 public:
  float_environment() { std::fegetenv(&saved_); }

  bool operator==(const float_environment& other) const {
    return std::memcmp(&saved_, &other.saved_, sizeof saved_) == 0;
  }

  /// Gives it to the calling thread.
  void install() const { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

/// While this lives, the library's own arithmetic traps nothing, rounds as usual, and leaves no
/// flag behind for the application to find.
class default_float_environment : immovable {
 public:
  default_float_environment() { std::fesetenv(FE_DFL_ENV); }
  ~default_float_environment() { before_.install(); }

 private:
  float_environment before_;
};

}  // namespace coll::detail
