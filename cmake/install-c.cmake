# The C interface. Like the other compiled parts, it is installed only if it has been built.
install(TARGETS coll-c OPTIONAL)

set(coll_fortran_dir ${CMAKE_INSTALL_DATADIR}/coll)
install(FILES src/c/coll.f90 DESTINATION ${coll_fortran_dir})
cmake_path(ABSOLUTE_PATH coll_fortran_dir BASE_DIRECTORY "\${prefix}" OUTPUT_VARIABLE coll_pc_fortran_dir)

if(APPLE)
  set(coll_c_file libcoll.1.dylib)
  set(coll_c_soname @rpath/${coll_c_file})
else()
  set(coll_c_file libcoll.so.1)
  set(coll_c_soname ${coll_c_file})
endif()
file(RELATIVE_PATH coll_package_to_prefix ${CMAKE_INSTALL_FULL_DATADIR}/cmake/coll ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/coll-c.cmake.in coll-c.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/coll-c.cmake DESTINATION ${coll_package_dir})

# src/c/CMakeLists.txt copies this to its real name after the build.
configure_file(cmake/coll-c.pc.in coll-c.pc.configured @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/coll-c.pc DESTINATION ${coll_pc_dir} OPTIONAL)
