# Shows that the stand-in can fail: each mutant is the library with one ordering taken away, and
# ThreadSanitizer must report a race in it.

set(exchange detail/device/exchange.cuh)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/include/*)
list(REMOVE_ITEM headers ${exchange})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/${exchange})
file(READ ${PROJECT_SOURCE_DIR}/include/${exchange} original)

function(add_mutant name sound broken)
  string(FIND "${original}" "${sound}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "${exchange} no longer has \"${sound}\"; update the mutant ${name}.")
  endif()
  string(REPLACE "${sound}" "${broken}" mutated "${original}")
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name})
  foreach(header IN LISTS headers)
    configure_file(${PROJECT_SOURCE_DIR}/include/${header} ${copy}/${header} COPYONLY)
  endforeach()
  file(GENERATE OUTPUT ${copy}/${exchange} CONTENT "${mutated}")

  coll_add_stand_in_program(mutant-${name} mutant.cu)
  target_include_directories(mutant-${name} BEFORE PRIVATE ${copy})
  target_link_libraries(mutant-${name} PRIVATE coll-test-support)
  coll_add_test(mutant-${name} mutant-${name})
  if(NOT sound STREQUAL broken)
    set_tests_properties(mutant-${name} PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
  endif()
endfunction()

add_mutant(none "__syncthreads" "__syncthreads")
add_mutant(no-barrier "__syncthreads();  // The releases below" "//")
add_mutant(weak-release "store(value, cuda::memory_order_release)" "store(value, cuda::memory_order_relaxed)")
add_mutant(weak-acquire "(word).load(cuda::memory_order_acquire)" "(word).load(cuda::memory_order_relaxed)")
