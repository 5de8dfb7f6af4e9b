# The device tests on the CPU stand-in.

find_path(COLL_CCCL_INCLUDE_DIR cuda/atomic
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl NO_DEFAULT_PATH REQUIRED)
set(stand_in_dir ${PROJECT_SOURCE_DIR}/tests/device/stand_in)

add_library(cuda-stand-in STATIC ${stand_in_dir}/blocks.cpp ${stand_in_dir}/devices.cpp
  ${stand_in_dir}/graphs.cpp ${stand_in_dir}/memory.cpp ${stand_in_dir}/streams.cpp)
coll_set_up_target(cuda-stand-in)
target_include_directories(cuda-stand-in PUBLIC ${stand_in_dir}/include)
target_include_directories(cuda-stand-in SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${COLL_CCCL_INCLUDE_DIR})
target_compile_options(cuda-stand-in INTERFACE -include stand_in.hpp)
set_target_properties(cuda-stand-in PROPERTIES POSITION_INDEPENDENT_CODE ON)
set_source_files_properties(${stand_in_dir}/blocks.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

function(coll_add_stand_in_program name file)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  coll_add_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cuda-stand-in coll::compiled)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} RUNTIME_OUTPUT_DIRECTORY ${folder})
endfunction()

# NCCL's interface. The kernels are many and their tests short, so they are not optimised.
include(${PROJECT_SOURCE_DIR}/src/nccl/sources.cmake)
set_source_files_properties(${coll_nccl_cuda_sources} ${coll_device_table_source} PROPERTIES LANGUAGE CXX)
coll_add_device_table(stand-in-table)
target_compile_options(stand-in-table PRIVATE -O0)
target_link_libraries(stand-in-table PUBLIC cuda-stand-in coll::compiled)
add_library(stand-in-nccl STATIC ${coll_nccl_host_sources} ${coll_nccl_cuda_sources})
coll_set_up_target(stand-in-nccl)
coll_share_instantiations(stand-in-nccl 4)
target_compile_options(stand-in-nccl PRIVATE -O0)
target_include_directories(stand-in-nccl BEFORE PUBLIC ${coll_nccl_dir}/include)
target_link_libraries(stand-in-nccl PUBLIC stand-in-table)

# The programs have the names that gpu-check's scripts know, in a folder like the one for a GPU.
include(gpu-check/folder.cmake)
set(folder ${PROJECT_BINARY_DIR}/stand-in-check)
coll_copy_gpu_scripts(${folder})

coll_add_stand_in_program(stand-in-nccl-tests coll-nccl-tests ${coll_nccl_tests})
target_link_libraries(stand-in-nccl-tests PRIVATE stand-in-nccl coll-test-support)
coll_share_instantiations(stand-in-nccl-tests 2)

set(cases ${coll_device_tests} cost_test.cu stand_in_test.cu)
set_source_files_properties(${cases} PROPERTIES LANGUAGE CXX)
add_library(stand-in-cases OBJECT ${cases})
coll_set_up_target(stand-in-cases)
target_link_libraries(stand-in-cases PUBLIC cuda-stand-in coll-test-support)
coll_share_instantiations(stand-in-cases 12)
coll_add_stand_in_program(stand-in-tests coll-gpu-tests)
target_link_libraries(stand-in-tests PRIVATE stand-in-cases coll-test-support)
coll_add_test(device-threads stand-in-tests "[threads]")

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # It cannot follow memory between processes, or between ranks that each map it for themselves, as
  # those of NCCL's interface do. So they use TCP, and leave out the test that forbids that.
  coll_add_test(nccl-threads ${CMAKE_COMMAND} -E env COLL_TRANSPORT=tcp
    $<TARGET_FILE:stand-in-nccl-tests> "[threads]" "~NCCL's pairs*")
  target_compile_definitions(cuda-stand-in PRIVATE STAND_IN_TSAN)
  add_subdirectory(mutants)
  return()
endif()

coll_add_test(device-processes stand-in-tests "[processes]")
coll_add_test(nccl-threads stand-in-nccl-tests "[threads]")
coll_add_test(nccl-processes stand-in-nccl-tests "[processes]")
set_tests_properties(device-threads device-processes PROPERTIES RUN_SERIAL ON)

coll_add_stand_in_program(stand-in-bench coll-gpu-bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)
# In the rehearsal, the benchmark's peer is coll's own NCCL interface.
target_link_libraries(stand-in-bench PRIVATE stand-in-nccl)
target_link_options(stand-in-bench PRIVATE -rdynamic -uncclGetUniqueId -uncclAllReduce)
coll_add_test(gpu-check-rehearsal ${CMAKE_CURRENT_SOURCE_DIR}/rehearsal.sh ${folder})
coll_add_test(nccl-header ${CMAKE_CURRENT_SOURCE_DIR}/nccl/header.sh ${CMAKE_CXX_COMPILER} ${CUDAToolkit_INCLUDE_DIRS})

# The PyTorch backend's module for CUDA tensors, which `tools/dev python` tests.
if(COLL_TEST_PYTHON)
  include(python.cmake)
  set_source_files_properties(${coll_cuda_module_source} PROPERTIES LANGUAGE CXX)
  coll_add_python_folder(stand-in-python ${folder} stand-in-table)
  # PyTorch has a real CUDA runtime, whose symbols must not replace the stand-in's.
  target_link_options(stand-in-python-module PRIVATE LINKER:-Bsymbolic)
endif()
