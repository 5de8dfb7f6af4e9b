# Each example is a whole program that builds with `g++ -std=c++20 -Iinclude`. To save time here,
# they share one compiled copy of connect() and are not optimised.
add_compile_options(-O0)
add_library(examples-prebuilt OBJECT ${PROJECT_SOURCE_DIR}/tests/support/prebuilt.cpp)
coll_set_up_target(examples-prebuilt)
target_precompile_headers(examples-prebuilt PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/prebuilt.hpp)

foreach(example IN ITEMS hello conjugate_gradients sample_sort data_parallel_sgd custom_policy
    custom_operator custom_transport survive_a_loss)
  coll_add_program(${example} ${example}.cpp)
  target_precompile_headers(${example} REUSE_FROM examples-prebuilt)
  target_link_libraries(${example} PRIVATE examples-prebuilt)
endforeach()
