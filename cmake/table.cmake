# The table of compiled calls on host memory, which the shared libraries and the Python package link.
add_library(coll-table STATIC EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/src/table/host_forms.cpp ${PROJECT_SOURCE_DIR}/src/table/user_forms.cpp)
coll_set_up_target(coll-table)
target_include_directories(coll-table PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(coll-table PUBLIC coll::compiled)
set_target_properties(coll-table PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# The table of compiled calls on device memory, which libcoll-nccl.so and the Python package link.
set(coll_device_table_source ${PROJECT_SOURCE_DIR}/src/table/device_forms.cu CACHE INTERNAL "")
function(coll_add_device_table name)
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${coll_device_table_source})
  coll_set_up_target(${name})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
