# libcoll-mpi.so. It holds its own copy of coll, and exports only MPI's names.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
include(library.cmake)
coll_add_mpi_library(coll-mpi MPI::MPI_CXX)
add_library(coll::mpi ALIAS coll-mpi)
set_target_properties(coll-mpi PROPERTIES
  EXPORT_NAME mpi LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH_USE_LINK_PATH ON)
if(COLL_INSTALL)
  install(TARGETS coll-mpi)
endif()
