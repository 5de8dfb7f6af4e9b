cmake_minimum_required(VERSION 3.22)

file(STRINGS include/coll/version.hpp coll_version REGEX "^#define COLL_VERSION_")
string(REGEX MATCHALL "[0-9]+" coll_version "${coll_version}")
list(JOIN coll_version . coll_version)
project(coll VERSION ${coll_version} DESCRIPTION "Header-only collectives for GPUs and CPUs" LANGUAGES CXX)

option(COLL_BUILD_TOOLS "Build coll-run and coll-bench" ${PROJECT_IS_TOP_LEVEL})
option(COLL_BUILD_C "Build libcoll.so, the C interface, even if nothing links coll::c" ${PROJECT_IS_TOP_LEVEL})
option(COLL_BUILD_NCCL "Build libcoll-nccl.so, which has NCCL's interface; it needs nvcc" OFF)
option(COLL_WITH_UCX "Link coll::ucx into coll-bench, libcoll.so, libcoll-nccl.so and the Python package" OFF)
option(COLL_BUILD_TESTS "Build the tests and the examples" OFF)
option(COLL_BUILD_GPU_CHECK "With the tests, build the device tests by nvcc for a real GPU" OFF)
option(COLL_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(COLL_WERROR "Make warnings errors in coll's own programs" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES
   AND NOT CMAKE_CXX_FLAGS)
  # What the published figures are measured with.
  set(CMAKE_CXX_FLAGS -O2)
endif()

include(GNUInstallDirs)
include(cmake/coll-dependencies.cmake)
if(coll_MISSING)
  message(FATAL_ERROR "${coll_MISSING}")
endif()

# net/ and detail/ are common names, so the headers get a folder of their own.
set(coll_include_dir ${CMAKE_INSTALL_INCLUDEDIR}/coll)

add_library(coll INTERFACE)
add_library(coll::coll ALIAS coll)
target_compile_features(coll INTERFACE cxx_std_20)
target_include_directories(coll INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${coll_include_dir}>)
target_link_libraries(coll INTERFACE Boost::headers nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

include(cmake/coll-compiled.cmake)
coll_add_compiled_library(${PROJECT_SOURCE_DIR}/src/coll.cpp)
add_library(coll::compiled ALIAS coll-compiled)

include(cmake/coll-ucx.cmake)
coll_add_ucx_library(${PROJECT_SOURCE_DIR}/src/ucx.cpp)
if(TARGET coll-ucx)
  add_library(coll::ucx ALIAS coll-ucx)
elseif(COLL_WITH_UCX)
  message(FATAL_ERROR "${coll_UCX_MISSING}")
endif()

include(cmake/coll-bench.cmake)
coll_add_bench_library(${PROJECT_SOURCE_DIR}/bench/coll-bench)
add_library(coll::bench ALIAS coll-bench-library)

# For .cu files, in a project that enables CUDA. nvcc brings its own headers and runtime.
add_library(coll-cuda INTERFACE)
add_library(coll::cuda ALIAS coll-cuda)
set_target_properties(coll-cuda PROPERTIES EXPORT_NAME cuda)
target_link_libraries(coll-cuda INTERFACE coll::coll)
include(cmake/coll-cuda-standard.cmake)
coll_require_cuda_20(coll-cuda)

# For coll's own programs. The language must be enabled above every folder that uses it.
if(COLL_BUILD_NCCL OR (COLL_BUILD_TESTS AND COLL_BUILD_GPU_CHECK))
  include(cmake/enable-cuda.cmake)
endif()

include(cmake/programs.cmake)
include(cmake/table.cmake)
if(PROJECT_IS_TOP_LEVEL)
  coll_set_up_target(coll-compiled)
  set_target_properties(coll-compiled PROPERTIES EXCLUDE_FROM_ALL OFF)
  if(TARGET coll-ucx)
    coll_set_up_target(coll-ucx)
  endif()
endif()
if(COLL_BUILD_TOOLS OR COLL_BUILD_TESTS)
  add_subdirectory(tools/coll-run)
  add_subdirectory(bench)
endif()
add_subdirectory(src/c)
if(COLL_BUILD_NCCL)
  add_subdirectory(src/nccl)
endif()
if(COLL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(COLL_INSTALL)
  include(cmake/install.cmake)
endif()
