# libcoll-mpi.so. It holds its own copy of coll, and exports only MPI's names.

# Someone who names only the wrapper for C means that MPI, and not the default one.
if(MPI_C_COMPILER AND NOT MPI_CXX_COMPILER)
  set(MPI_CXX_COMPILER ${MPI_C_COMPILER} CACHE FILEPATH "MPI's compiler wrapper")
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
include(library.cmake)
coll_add_mpi_library(coll-mpi MPI::MPI_CXX ${COLL_WITH_UCX})
set_target_properties(coll-mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH_USE_LINK_PATH ON)
if(COLL_INSTALL)
  install(TARGETS coll-mpi)
endif()
