# Each example but race_a_policy is a whole program that builds with `g++ -std=c++20 -Iinclude`. To
# save time here they are not optimised. The tests build mpi_transport and gpu_norm.
add_compile_options(-O0)
foreach(example IN ITEMS hello conjugate_gradients sample_sort data_parallel_sgd custom_policy
    custom_operator custom_transport survive_a_loss stencil)
  coll_add_program(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE coll::compiled)
endforeach()
coll_add_program(race_a_policy race_a_policy.cpp)
target_link_libraries(race_a_policy PRIVATE coll::bench)
