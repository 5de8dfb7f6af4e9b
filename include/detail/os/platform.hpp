#pragma once

// Chooses between the two implementations of this folder, `linux/` and `posix/`. A header in this
// folder includes its namesake from one of the two, and both have the same interface. What serves
// CUDA or RDMA is only in `linux/`.
//
// On Linux, defining COLL_PORTABLE_POSIX for every file of a program forces the POSIX one.
#if !defined(__linux__) || defined(COLL_PORTABLE_POSIX)
#define COLL_DETAIL_POSIX
#endif
