# Adds libcoll-mpi.so for the MPI that the target `mpi` stands for.
function(coll_add_mpi_library name mpi with_ucx)
  set(sources across_hosts.cpp buffer.cpp call.cpp callers.cpp communicators.cpp datatypes.cpp entry_points.cpp
    errors.cpp layer.cpp movements.cpp reductions.cpp report.cpp)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  add_library(${name} SHARED ${sources})
  coll_set_up_target(${name})
  target_link_libraries(${name} PRIVATE coll-table ${mpi} $<$<BOOL:${with_ucx}>:coll::ucx>)
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX
    $<$<BOOL:${with_ucx}>:COLL_MPI_WITH_UCX>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map
    LINKER:--no-undefined LINKER:-z,nodelete)
  # As one file, so that a short call is inlined from its entry point on.
  set_target_properties(${name} PROPERTIES OUTPUT_NAME coll-mpi CXX_VISIBILITY_PRESET hidden
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()
