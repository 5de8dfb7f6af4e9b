# Adds the static library behind coll::bench, from the sources in a folder. Like coll::compiled, it
# is built by the project that links it.
function(coll_add_bench_library folder)
  set(sources algorithms cases doctor explain fit flags report run table_file tune)
  list(TRANSFORM sources REPLACE ".+" "${folder}/\\0.cpp")
  add_library(coll-bench-library STATIC EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(coll-bench-library PUBLIC coll::compiled)
  # In one file, so that the headers are read once. The timed calls, in cases.cpp, stay apart.
  set_target_properties(coll-bench-library PROPERTIES
    OUTPUT_NAME coll-bench UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_SCAN_FOR_MODULES OFF)
  set_source_files_properties(${folder}/cases.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
