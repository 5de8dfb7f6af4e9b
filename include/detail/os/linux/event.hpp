#pragma once

#include <sys/eventfd.h>

#include "../descriptor.hpp"

// An event is one eventfd.
namespace coll::detail {

class event {
 public:
  /// The descriptor to poll. The caller keeps it open for as long as it uses this.
  descriptor open() {
    descriptor made(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
    polled_ = made.get();
    return made;
  }

  /// May be called from any thread.
  void signal() const { ::eventfd_write(polled_, 1); }

  void clear() const {
    eventfd_t signals = 0;
    ::eventfd_read(polled_, &signals);
  }

 private:
  int polled_ = -1;
};

}  // namespace coll::detail
