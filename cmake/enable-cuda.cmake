# Finds nvcc, and compiles for Ampere, Hopper and, through PTX, later GPUs, unless told otherwise.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "COLL_BUILD_NCCL, COLL_BUILD_GPU_CHECK and COLL_PYTHON_CUDA need the CUDA Toolkit "
    "12 or later: put its nvcc on the PATH, or set CUDAToolkit_ROOT.")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
