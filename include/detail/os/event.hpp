#pragma once

// A descriptor that one thread makes readable, to wake another that is polling it.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/event.hpp"
#else
#include "linux/event.hpp"
#endif
