// The library `coll::ucx`. Once it is in a program, `connect` uses RDMA between hosts.

// It needs none of the control plane, whichever mode the program is built in.
#ifndef COLL_SEPARATE_COMPILATION
#define COLL_SEPARATE_COMPILATION
#endif
#include <net/ucx.hpp>

/// What the linker is asked for, so that it keeps this file.
extern "C" void coll_with_ucx() {}
