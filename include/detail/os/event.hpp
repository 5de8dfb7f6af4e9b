#pragma once

#include <sys/eventfd.h>

#include "descriptor.hpp"

// A descriptor that one thread makes readable, to wake another that is polling it.
namespace coll::detail {

inline descriptor open_event() {
  return descriptor(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
}

inline void signal_event(int event) { ::eventfd_write(event, 1); }

inline void clear_event(int event) {
  eventfd_t signals = 0;
  ::eventfd_read(event, &signals);
}

}  // namespace coll::detail
