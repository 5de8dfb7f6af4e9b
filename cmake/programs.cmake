# How coll's own programs and tests are compiled. None of it reaches a user's targets.

function(coll_set_up_target target)
  set(warnings -Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${COLL_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
  target_link_libraries(${target} PRIVATE coll::coll)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

function(coll_add_program name)
  add_executable(${name} ${ARGN})
  coll_set_up_target(${name})
endfunction()

# Writes a .cu file that includes the others, so that nvcc instantiates the library once.
# UNITY_BUILD covers CUDA only from CMake 3.31.
function(coll_join_cuda_sources joined)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" text ${ARGN})
  file(GENERATE OUTPUT ${joined} CONTENT "${text}")
endfunction()

function(coll_set_up_cuda_target target)
  target_link_libraries(${target} PRIVATE coll::cuda coll::compiled ${CMAKE_DL_LIBS})
  set(warnings -Xcompiler=-Wall,-Wextra $<$<BOOL:${COLL_WERROR}>:-Werror=all-warnings>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-O2;${warnings}>")
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endfunction()
