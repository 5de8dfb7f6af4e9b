#pragma once

// What the system shows of the processes that started this one.

#include "platform.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/ancestors.hpp"
#else
#include "linux/ancestors.hpp"
#endif
