# The C interface. Its calls are tested from C++, so that a job can mix ranks of both kinds.

coll_add_program(coll-c-tests c_calls_test.cpp c_errors_test.cpp c_mixed_test.cpp c_requests_test.cpp
  c_wildcards_test.cpp)
target_link_libraries(coll-c-tests PRIVATE coll::c coll-test-support)
target_compile_options(coll-c-tests PRIVATE -O0)
coll_share_instantiations(coll-c-tests 0)
coll_add_test(c coll-c-tests "[c]")

if(plain_build)
  foreach(language IN ITEMS c fortran)
    coll_add_test(${language}-package ${CMAKE_CURRENT_SOURCE_DIR}/${language}.sh ${PROJECT_BINARY_DIR})
  endforeach()
endif()
