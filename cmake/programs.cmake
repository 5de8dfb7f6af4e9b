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
