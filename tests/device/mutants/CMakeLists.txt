# Shows that the stand-in can fail: each mutant is the library with one ordering taken away, and
# ThreadSanitizer must report a race in it.

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/include/*)

function(add_mutant name file sound broken)
  set(patched detail/device/${file})
  list(REMOVE_ITEM headers ${patched})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/${patched})
  file(READ ${PROJECT_SOURCE_DIR}/include/${patched} original)
  string(FIND "${original}" "${sound}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "${patched} no longer has \"${sound}\"; update the mutant ${name}.")
  endif()
  string(REPLACE "${sound}" "${broken}" mutated "${original}")
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name})
  foreach(header IN LISTS headers)
    configure_file(${PROJECT_SOURCE_DIR}/include/${header} ${copy}/${header} COPYONLY)
  endforeach()
  file(GENERATE OUTPUT ${copy}/${patched} CONTENT "${mutated}")

  coll_add_stand_in_program(mutant-${name} mutant-${name} mutant.cu)
  target_include_directories(mutant-${name} BEFORE PRIVATE ${copy})
  target_link_libraries(mutant-${name} PRIVATE coll-test-support)
  coll_add_test(mutant-${name} mutant-${name})
  if(NOT sound STREQUAL broken)
    set_tests_properties(mutant-${name} PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
  endif()
endfunction()

add_mutant(none exchange.cuh "crew.sync" "crew.sync")
add_mutant(no-barrier exchange.cuh
  "crew.sync();  // The releases below cover every thread's reads and writes.\n    if (!work.by_lines)" "if (false)")
add_mutant(weak-release memory_order.cuh "store(value, cuda::memory_order_release)" "store(value, cuda::memory_order_relaxed)")
add_mutant(weak-acquire memory_order.cuh "load(cuda::memory_order_acquire)" "load(cuda::memory_order_relaxed)")
