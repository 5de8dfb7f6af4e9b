# The device tests and benchmark, built by nvcc into a folder that needs only the driver.

if(NOT COLL_BUILD_NCCL)
  message(FATAL_ERROR "COLL_BUILD_GPU_CHECK tests libcoll-nccl.so too, so it needs COLL_BUILD_NCCL.")
endif()

include(folder.cmake)
set(folder ${PROJECT_BINARY_DIR}/coll-gpu-check)
coll_copy_gpu_scripts(${folder})

coll_join_cuda_sources(tests.cu ${coll_device_tests})
coll_add_program(coll-gpu-tests ${CMAKE_CURRENT_BINARY_DIR}/tests.cu)
target_link_libraries(coll-gpu-tests PRIVATE coll-test-support)
coll_add_program(coll-gpu-bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)
coll_join_cuda_sources(nccl-tests.cu ${coll_nccl_tests})
coll_add_program(coll-nccl-tests ${CMAKE_CURRENT_BINARY_DIR}/nccl-tests.cu)
target_link_libraries(coll-nccl-tests PRIVATE coll::nccl coll-test-support)
add_custom_command(TARGET coll-nccl-tests POST_BUILD
  COMMAND ${CMAKE_STRIP} $<TARGET_FILE:coll-nccl> -o ${folder}/libcoll-nccl.so)

set(programs coll-gpu-tests coll-gpu-bench coll-nccl-tests)
foreach(program IN LISTS programs)
  coll_set_up_cuda_target(${program})
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc -s)
  set_target_properties(${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${folder} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
endforeach()
add_custom_target(gpu-check DEPENDS ${programs})

# What can be checked of nvcc's output without a GPU.
set(cuda_options -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
coll_add_test(nvcc-ptx ${scripts}/device/ptx.sh ${CMAKE_CUDA_COMPILER})
coll_add_test(nvcc-package ${scripts}/packaging/package.sh ${bin} cuda ${cuda_options})
coll_add_test(nvcc-nccl-package ${scripts}/device/nccl/package.sh ${PROJECT_BINARY_DIR} ${CUDAToolkit_BIN_DIR}/..)

# The PyTorch backend, as a package that the folder's scripts can import.
if(COLL_TEST_PYTHON)
  include(../python.cmake)
  coll_add_python_folder(gpu-check-python ${folder} coll-device-table)
  coll_set_up_cuda_target(gpu-check-python-module)
  target_link_options(gpu-check-python-module PRIVATE ${coll_as_in_wheel})
  add_dependencies(gpu-check gpu-check-python)
  coll_add_test(nvcc-python ${scripts}/device/python_module.sh ${COLL_TEST_PYTHON} ${folder}-python)
endif()
