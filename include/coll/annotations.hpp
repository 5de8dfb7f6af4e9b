#pragma once

// COLL_HOST_DEVICE marks a function, such as an operator's call, that runs on the host and in
// kernels. COLL_POLICY goes before a policy's `run`: it also lets one template call the host's
// primitives in one instantiation and the device's in another.
#ifdef __CUDACC__
#define COLL_HOST_DEVICE __host__ __device__
#else
#define COLL_HOST_DEVICE
#endif

#ifdef __NVCC__
#define COLL_DETAIL_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define COLL_DETAIL_EITHER_SIDE
#endif

#define COLL_POLICY       \
  COLL_DETAIL_EITHER_SIDE \
  COLL_HOST_DEVICE
