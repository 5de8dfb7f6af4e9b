coll_set_up_target(coll-bench-library)
coll_add_program(coll-bench coll-bench/main.cpp)
target_link_libraries(coll-bench PRIVATE coll::bench $<$<BOOL:${COLL_WITH_UCX}>:coll::ucx>)
