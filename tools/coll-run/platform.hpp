#pragma once

// The two classes that each system has its own way: `signal_route` and `process_tree`.

#include <detail/os/platform.hpp>

#ifdef COLL_DETAIL_POSIX
#include "posix/process_tree.hpp"
#include "posix/signal_route.hpp"
#else
#include "linux/process_tree.hpp"
#include "linux/signal_route.hpp"
#endif
