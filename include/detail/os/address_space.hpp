#pragma once

#include <unistd.h>

#include "descriptor.hpp"

namespace coll::detail {

/// Whether reading the byte there would fault. The kernel tries it, so that no signal is raised.
inline bool is_unreadable(const void* address) {
  int ends[2]{};
  if (::pipe(ends) != 0) return false;
  const descriptor reader(ends[0]);
  const descriptor writer(ends[1]);
  return ::write(writer.get(), address, 1) < 0 && errno == EFAULT;
}

}  // namespace coll::detail
