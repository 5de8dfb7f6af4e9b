# Each example is a whole program that builds with `g++ -std=c++20 -Iinclude`. To save time here they
# are not optimised, and most share one compiled copy of connect(). The tests build mpi_transport.
add_compile_options(-O0)
coll_add_program(custom_transport custom_transport.cpp)

foreach(example IN ITEMS hello conjugate_gradients sample_sort data_parallel_sgd custom_policy
    custom_operator survive_a_loss)
  coll_add_program(${example} ${example}.cpp)
  target_include_directories(${example} BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/light)
  target_link_libraries(${example} PRIVATE coll-test-job)
endforeach()
