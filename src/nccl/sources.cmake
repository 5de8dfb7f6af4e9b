# The files of libcoll-nccl.so, which the tests also build for the CPU stand-in.
set(coll_nccl_dir ${CMAKE_CURRENT_LIST_DIR})
set(coll_nccl_host_sources errors.cpp id_client.cpp id_server.cpp later_versions.cpp)
set(coll_nccl_cuda_sources calls.cu communicators.cu memory.cu)
list(TRANSFORM coll_nccl_host_sources PREPEND ${coll_nccl_dir}/)
list(TRANSFORM coll_nccl_cuda_sources PREPEND ${coll_nccl_dir}/)
