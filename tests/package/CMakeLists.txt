# A user's project, built by scripts/package.sh.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

if(COLL_SOURCE)
  add_subdirectory(${COLL_SOURCE} coll)
else()
  find_package(coll 0.1 REQUIRED)
endif()

get_target_property(kind coll::coll TYPE)
if(NOT kind STREQUAL INTERFACE_LIBRARY OR TARGET coll-tests OR TARGET coll-bench)
  message(FATAL_ERROR "coll should add one INTERFACE library, and nothing to compile")
endif()

if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 80)
  enable_language(CUDA)
  add_executable(gpu_norm ../../examples/gpu_norm/main.cpp ../../examples/gpu_norm/norm.cu)
  target_link_libraries(gpu_norm PRIVATE coll::cuda)
else()
  add_executable(hello ../../examples/hello.cpp)
  target_link_libraries(hello PRIVATE coll::coll)
endif()
