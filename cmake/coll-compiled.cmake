# Adds the static library behind coll::compiled. An installed package does this too, so the library
# gets the compiler and the flags of the project that uses it. It is built only if something links it.
function(coll_add_compiled_library source)
  add_library(coll-compiled STATIC EXCLUDE_FROM_ALL ${source})
  target_link_libraries(coll-compiled PUBLIC coll::coll)
  target_compile_definitions(coll-compiled PUBLIC COLL_SEPARATE_COMPILATION)
  set_target_properties(coll-compiled PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
endfunction()
