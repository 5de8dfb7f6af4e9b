#pragma once

// Sleeping until a word of memory changes.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/futex.hpp"
#else
#include "linux/futex.hpp"
#endif
