coll_add_program(coll-bench
  coll-bench/main.cpp coll-bench/cases.cpp coll-bench/doctor.cpp coll-bench/flags.cpp
  coll-bench/report.cpp coll-bench/tune.cpp)
target_link_libraries(coll-bench PRIVATE coll::compiled)
# In one file, so that the headers are read once. The timed calls, in cases.cpp, stay apart.
set_target_properties(coll-bench PROPERTIES UNITY_BUILD ON)
set_source_files_properties(coll-bench/cases.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
