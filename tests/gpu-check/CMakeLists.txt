# The device tests and benchmark, built by nvcc into a folder that needs only the driver.

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
if(NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)

set(folder ${PROJECT_BINARY_DIR}/coll-gpu-check)

# As one file, which instantiates the library once. UNITY_BUILD covers CUDA only from CMake 3.31.
set(includes results calls streams failure)
list(TRANSFORM includes REPLACE ".+" "#include \"${PROJECT_SOURCE_DIR}/tests/device/\\0_test.cu\"\n")
string(JOIN "" includes ${includes})
file(GENERATE OUTPUT tests.cu CONTENT "${includes}")
coll_add_program(coll-gpu-tests ${CMAKE_CURRENT_BINARY_DIR}/tests.cu)
target_link_libraries(coll-gpu-tests PRIVATE coll-test-support)
coll_add_program(coll-gpu-bench ${PROJECT_SOURCE_DIR}/bench/gpu_bench.cu)

foreach(program IN ITEMS coll-gpu-tests coll-gpu-bench)
  target_link_libraries(${program} PRIVATE coll::cuda ${CMAKE_DL_LIBS})
  target_compile_options(${program} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-O2;-Werror=all-warnings;-Xcompiler=-Wall,-Wextra>")
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc -s)
  set_target_properties(${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${folder} CUDA_RUNTIME_LIBRARY Static SKIP_BUILD_RPATH ON)
endforeach()
configure_file(run ${folder}/run COPYONLY)
add_custom_target(gpu-check DEPENDS coll-gpu-tests coll-gpu-bench)

# What can be checked of nvcc's output without a GPU.
coll_add_test(nvcc-ptx ${scripts}/ptx.sh ${CUDAToolkit_NVCC_EXECUTABLE})
coll_add_test(nvcc-package ${scripts}/package.sh ${bin} cuda
  -DCMAKE_CUDA_COMPILER=${CUDAToolkit_NVCC_EXECUTABLE} "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
