include(CMakePackageConfigHelpers)

set(coll_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/coll)

install(DIRECTORY include/ DESTINATION ${coll_include_dir})
install(TARGETS coll coll-cuda EXPORT coll-targets)
install(EXPORT coll-targets NAMESPACE coll:: DESTINATION ${coll_package_dir})
write_basic_package_version_file(coll-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/coll-config.cmake cmake/coll-dependencies.cmake cmake/coll-cuda-standard.cmake
  ${PROJECT_BINARY_DIR}/coll-config-version.cmake DESTINATION ${coll_package_dir})

# Optional, so that the headers can be installed with nothing compiled.
foreach(tool IN ITEMS coll-run coll-bench)
  if(TARGET ${tool})
    install(TARGETS ${tool} OPTIONAL)
  endif()
endforeach()
