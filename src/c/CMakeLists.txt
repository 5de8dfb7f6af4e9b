# libcoll.so. It holds its own copy of coll, and exports only the names of <coll/coll.h>.

add_library(coll-c SHARED
  collectives.cpp communicators.cpp connect.cpp elements.cpp errors.cpp messages.cpp requests.cpp)
add_library(coll::c ALIAS coll-c)
coll_set_up_target(coll-c)
target_link_libraries(coll-c PRIVATE coll-table $<$<BOOL:${COLL_WITH_UCX}>:coll::ucx>)
target_include_directories(coll-c INTERFACE ${PROJECT_SOURCE_DIR}/include)
# It is never unloaded, because its threads may outlast a dlclose.
if(APPLE)
  # The linker refuses undefined names by itself, and macOS unloads no library that has
  # thread-local variables, as this one does.
  target_link_options(coll-c PRIVATE "LINKER:-exported_symbols_list,${CMAKE_CURRENT_SOURCE_DIR}/exports.txt")
else()
  target_link_options(coll-c PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
  if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)  # A sanitizer's runtime is in the program.
    target_link_options(coll-c PRIVATE LINKER:--no-undefined)
  endif()
endif()
# The interface only grows, so the soname stays. It is built as one file, which reads the headers once.
set_target_properties(coll-c PROPERTIES
  OUTPUT_NAME coll SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH_USE_LINK_PATH ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT COLL_BUILD_C)
  set_target_properties(coll-c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

set(coll_FORTRAN_SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/coll.f90 CACHE INTERNAL "The Fortran module coll")

if(COLL_INSTALL)
  add_custom_command(TARGET coll-c POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
    COMMAND ${CMAKE_COMMAND} -E copy coll-c.pc.configured coll-c.pc)
endif()
