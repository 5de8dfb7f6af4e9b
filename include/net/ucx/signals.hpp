#pragma once

#include <ucs/sys/compiler_def.h>

#include "../../detail/config/setting.hpp"
#include "../../detail/os/signals.hpp"

extern "C" {
#include <ucs/debug/debug.h>
}

namespace coll::detail {

/// UCX takes SIGHUP as soon as it is loaded, and in some builds the signals of faults. This puts
/// back the handlers that were there, unless the user has asked for UCX's.
inline void remove_ucx_signal_handlers() {
  if (variable("UCX_HANDLE_ERRORS") || variable("UCX_DEBUG_SIGNO")) return;
  for (const int number : signals_handled_by_library_of("ucs_debug_disable_signal"))
    ucs_debug_disable_signal(number);
}

}  // namespace coll::detail
