# nccl.h has a folder of its own, so that it hides NVIDIA's only from builds that ask for it.
set(coll_nccl_include_dir ${CMAKE_INSTALL_INCLUDEDIR}/coll-nccl)
install(FILES src/nccl/include/nccl.h DESTINATION ${coll_nccl_include_dir})
install(TARGETS coll-nccl EXPORT coll-nccl-targets)
install(EXPORT coll-nccl-targets NAMESPACE coll:: DESTINATION ${coll_package_dir})

list(TRANSFORM CUDAToolkit_INCLUDE_DIRS REPLACE ".+" "\"-I\\0\"" OUTPUT_VARIABLE coll_pc_cuda)
list(JOIN coll_pc_cuda " " coll_pc_cuda)
cmake_path(ABSOLUTE_PATH coll_nccl_include_dir BASE_DIRECTORY "\${prefix}" OUTPUT_VARIABLE coll_pc_nccl_dir)
configure_file(cmake/coll-nccl.pc.in coll-nccl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/coll-nccl.pc DESTINATION ${coll_pc_dir})

# A folder of links that is laid out as NCCL's own, for builds that take NCCL_HOME or NCCL_ROOT. It is
# a Bazel repository too.
set(home ${PROJECT_BINARY_DIR}/nccl-home)
file(MAKE_DIRECTORY ${home}/include ${home}/lib)
file(RELATIVE_PATH header ${CMAKE_INSTALL_FULL_LIBDIR}/coll-nccl/include
  ${CMAKE_INSTALL_FULL_INCLUDEDIR}/coll-nccl/nccl.h)
file(CREATE_LINK ${header} ${home}/include/nccl.h SYMBOLIC)
foreach(name IN ITEMS libcoll-nccl.so libnccl.so libnccl.so.2)
  file(CREATE_LINK ../../libcoll-nccl.so ${home}/lib/${name} SYMBOLIC)
endforeach()
configure_file(cmake/coll-nccl.BUILD ${home}/BUILD.bazel COPYONLY)
file(WRITE ${home}/MODULE.bazel "module(name = \"coll_nccl\")\n\nbazel_dep(name = \"rules_cc\", version = \"0.0.9\")\n")
file(TOUCH ${home}/WORKSPACE)
install(DIRECTORY ${home}/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/coll-nccl)
