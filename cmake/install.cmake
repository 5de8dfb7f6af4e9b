include(CMakePackageConfigHelpers)

set(coll_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/coll)

install(DIRECTORY include/ DESTINATION ${coll_include_dir})
install(TARGETS coll coll-cuda EXPORT coll-targets)
install(EXPORT coll-targets NAMESPACE coll:: DESTINATION ${coll_package_dir})
write_basic_package_version_file(coll-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/coll-config.cmake cmake/coll-dependencies.cmake cmake/coll-cuda-standard.cmake
  cmake/coll-compiled.cmake cmake/coll-bench.cmake cmake/coll-ucx.cmake src/coll.cpp src/ucx.cpp
  ${PROJECT_BINARY_DIR}/coll-config-version.cmake
  DESTINATION ${coll_package_dir})
install(DIRECTORY bench/coll-bench DESTINATION ${coll_package_dir} PATTERN main.cpp EXCLUDE)

# The file finds the prefix from its own place, so that can be moved.
set(coll_pc_dir ${CMAKE_INSTALL_DATADIR}/pkgconfig)
file(RELATIVE_PATH coll_pc_to_prefix ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
cmake_path(ABSOLUTE_PATH coll_include_dir BASE_DIRECTORY "\${prefix}" OUTPUT_VARIABLE coll_pc_include_dir)
# Boost has no such file, so dependencies that the compiler would not find are named here.
set(coll_pc_dependencies "")
foreach(dependency IN ITEMS Boost::headers nlohmann_json::nlohmann_json)
  get_target_property(folders ${dependency} INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS folders)
    if(IS_ABSOLUTE "${folder}" AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
      string(APPEND coll_pc_dependencies " \"-I${folder}\"")
    endif()
  endforeach()
endforeach()
if(COLL_PORTABLE_POSIX)
  string(APPEND coll_pc_dependencies " -DCOLL_PORTABLE_POSIX")
endif()
configure_file(cmake/coll.pc.in coll.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/coll.pc DESTINATION ${coll_pc_dir})

# The rest is optional, so that the headers can be installed with nothing compiled. The library's
# pkg-config file appears only once the library has been built.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR BASE_DIRECTORY "\${prefix}" OUTPUT_VARIABLE coll_pc_lib_dir)
configure_file(cmake/coll-compiled.pc.in coll-compiled.pc.configured @ONLY)
add_custom_command(TARGET coll-compiled POST_BUILD WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_COMMAND} -E copy coll-compiled.pc.configured coll-compiled.pc)
install(TARGETS coll-compiled OPTIONAL)
install(FILES ${PROJECT_BINARY_DIR}/coll-compiled.pc DESTINATION ${coll_pc_dir} OPTIONAL)
foreach(tool IN ITEMS coll-run coll-bench)
  if(TARGET ${tool})
    install(TARGETS ${tool} OPTIONAL)
  endif()
endforeach()

include(cmake/install-c.cmake)
if(TARGET coll-nccl)
  include(cmake/install-nccl.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/[.]git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
