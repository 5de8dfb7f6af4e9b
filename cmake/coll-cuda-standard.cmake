# Has a target compile .cu files as C++20. The way depends on the CMake that builds the user's
# program, so it is not exported, and the package's config file does it again.
function(coll_require_cuda_20 target)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25.2)
    target_compile_features(${target} INTERFACE $<BUILD_INTERFACE:cuda_std_20>)
    return()
  endif()
  # Earlier versions do not know that nvcc has this standard.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(unset "$<AND:$<COMPILE_LANGUAGE:CUDA>,$<STREQUAL:$<TARGET_PROPERTY:CUDA_STANDARD>,>>")
  target_compile_options(${target} INTERFACE "$<BUILD_INTERFACE:$<${unset}:-std=c++20>>")
endfunction()
