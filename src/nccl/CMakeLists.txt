# libcoll-nccl.so. It holds its own copy of coll and of the CUDA runtime, and exports only NCCL's names.

include(sources.cmake)
coll_join_cuda_sources(library.cu ${coll_nccl_cuda_sources})
add_library(coll-nccl SHARED ${coll_nccl_host_sources} ${CMAKE_CURRENT_BINARY_DIR}/library.cu)
add_library(coll::nccl ALIAS coll-nccl)
coll_set_up_target(coll-nccl)
coll_set_up_cuda_target(coll-nccl)
target_link_libraries(coll-nccl PRIVATE coll-device-table $<$<BOOL:${COLL_WITH_UCX}>:coll::ucx>)
target_include_directories(coll-nccl PUBLIC
  $<BUILD_INTERFACE:${coll_nccl_dir}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/coll-nccl>)
# nccl.h includes the Toolkit's headers. An installed package finds those again.
target_include_directories(coll-nccl SYSTEM PUBLIC "$<BUILD_INTERFACE:${CUDAToolkit_INCLUDE_DIRS}>")
target_link_options(coll-nccl PRIVATE
  LINKER:--version-script=${coll_nccl_dir}/exports.map LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(coll-nccl PROPERTIES EXPORT_NAME nccl LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
