#pragma once

// Threads' names and stacks.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/thread.hpp"
#else
#include "linux/thread.hpp"
#endif
