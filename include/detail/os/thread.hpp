#pragma once

// Threads' names, stacks and cores.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/thread.hpp"
#else
#include "linux/thread.hpp"
#endif
