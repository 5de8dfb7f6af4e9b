# The device tests on the CPU stand-in.

find_path(COLL_CCCL_INCLUDE_DIR cuda/atomic
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl NO_DEFAULT_PATH REQUIRED)
set(stand_in_dir ${PROJECT_SOURCE_DIR}/tests/stand_in)

add_library(cuda-stand-in STATIC ${stand_in_dir}/blocks.cpp ${stand_in_dir}/devices.cpp
  ${stand_in_dir}/memory.cpp ${stand_in_dir}/streams.cpp)
coll_set_up_target(cuda-stand-in)
target_include_directories(cuda-stand-in PUBLIC ${stand_in_dir}/include)
target_include_directories(cuda-stand-in SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${COLL_CCCL_INCLUDE_DIR})
target_compile_options(cuda-stand-in INTERFACE -include stand_in.hpp)
set_source_files_properties(${stand_in_dir}/blocks.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

function(coll_add_stand_in_program name)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  coll_add_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cuda-stand-in)
endfunction()

coll_add_stand_in_program(coll-stand-in-tests
  results_test.cu calls_test.cu streams_test.cu failure_test.cu stand_in_test.cu)
target_link_libraries(coll-stand-in-tests PRIVATE coll-test-support)
coll_share_instantiations(coll-stand-in-tests 8)
coll_add_test(device-threads coll-stand-in-tests "[threads]")

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # It cannot follow memory between processes.
  target_compile_definitions(cuda-stand-in PRIVATE STAND_IN_TSAN)
  add_subdirectory(mutants)
  return()
endif()

coll_add_test(device-processes coll-stand-in-tests "[processes]")
set_tests_properties(device-threads device-processes PROPERTIES RUN_SERIAL ON)

coll_add_stand_in_program(stand-in-bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)
coll_use_prebuilt(stand-in-bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)
coll_add_test(device-bench stand-in-bench 2 1024 600000)
