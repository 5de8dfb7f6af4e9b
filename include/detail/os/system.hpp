#pragma once

// Small calls on descriptors, memory and libraries that each system makes in its own way.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/system.hpp"
#else
#include "linux/system.hpp"
#endif
