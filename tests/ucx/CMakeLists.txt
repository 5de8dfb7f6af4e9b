# `tools/dev ucx` runs the tests with the label ucx, and `tools/dev rdma` those with the label rdma.
set(COLL_TEST_NEWEST_UCX "" CACHE PATH "The libraries of a newer UCX, to run some tests with")

coll_add_program(coll-ucx-tests set_up.cpp ucx_test.cpp ucx_faults.cpp)
target_link_libraries(coll-ucx-tests PRIVATE coll-test-support coll-test-cases coll::ucx)
set(wrapped ucp_ep_create ucp_ep_close_nbx ucp_worker_set_am_recv_handler ucp_worker_progress)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(coll-ucx-tests PRIVATE ${wrapped})

coll_add_program(coll-bench-ucx ${PROJECT_SOURCE_DIR}/bench/coll-bench/main.cpp)
target_link_libraries(coll-bench-ucx PRIVATE coll::bench coll::ucx)
coll_add_program(rank-ucx ../bootstrap/rank.cpp)
target_compile_options(rank-ucx PRIVATE -O0)
target_link_libraries(rank-ucx PRIVATE coll::compiled coll::ucx)
coll_add_program(ucx-counts ${PROJECT_SOURCE_DIR}/bench/ucx_counts.cpp)
target_link_libraries(ucx-counts PRIVATE coll::compiled coll::ucx)
target_link_options(ucx-counts PRIVATE LINKER:--wrap=ucp_am_send_nbx LINKER:--wrap=ucp_am_recv_data_nbx)
set_target_properties(ucx-counts PROPERTIES ENABLE_EXPORTS ON)  # In place of libibverbs's ibv_reg_mr.

add_custom_target(ucx-programs DEPENDS coll-ucx-tests coll-bench-ucx rank-ucx ucx-counts coll-run)

# add_suites(NAME PROTOCOL LIBRARIES TOPIC...): see ../support/ucx.hpp for the protocols.
function(add_suites name protocol libraries)
  foreach(topic IN LISTS ARGN)
    coll_add_test(${name}-${topic} ${CMAKE_COMMAND} -E env COLL_TEST_UCX=${protocol} ${libraries}
      $<TARGET_FILE:coll-ucx-tests> "[${topic}]")
    set_tests_properties(${name}-${topic} PROPERTIES LABELS ucx)
  endforeach()
endfunction()

add_suites(ucx eager "" property sequence transfers revoke chaos ucx)
set(all property sequence forms requests transfers split policy refusal failure revoke loss shrink chaos
  footprint growth ucx)
if(COLL_TEST_NEWEST_UCX)
  add_suites(ucx-rendezvous rendezvous "" sequence transfers revoke)
  add_suites(ucx-newest rendezvous LD_LIBRARY_PATH=${COLL_TEST_NEWEST_UCX} ${all})
else()
  add_suites(ucx-rendezvous rendezvous "" ${all})
endif()

# The device's proxy, on the CPU stand-in.
if(TARGET stand-in-cases)
  coll_add_program(stand-in-ucx-tests set_up.cpp)
  target_link_libraries(stand-in-ucx-tests PRIVATE stand-in-cases coll-test-support coll::ucx)
  add_dependencies(ucx-programs stand-in-ucx-tests)
  coll_add_test(ucx-device ${CMAKE_COMMAND} -E env COLL_TEST_UCX=rendezvous
    $<TARGET_FILE:stand-in-ucx-tests> "[processes]")
  set_tests_properties(ucx-device PROPERTIES LABELS ucx RUN_SERIAL ON)
endif()

coll_add_test(ucx-hosts ${CMAKE_CURRENT_SOURCE_DIR}/hosts.sh ${bin})
set_tests_properties(ucx-hosts PROPERTIES LABELS ucx COST 50)
coll_add_test(rdma ${CMAKE_CURRENT_SOURCE_DIR}/rdma.sh ${bin} ${PROJECT_BINARY_DIR}/guests ${COLL_TEST_NEWEST_UCX})
set_tests_properties(rdma PROPERTIES LABELS rdma PROCESSORS 2 TIMEOUT 900)
