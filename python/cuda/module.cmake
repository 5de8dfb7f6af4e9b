# How coll._cuda is built: by pip, for gpu-check, and for the CPU stand-in.
set(coll_cuda_module_source ${CMAKE_CURRENT_LIST_DIR}/gpu.cu)

# `table` has the kernels. The caller sets coll_nanobind_options.
function(coll_add_cuda_module target table)
  nanobind_add_module(${target} NOMINSIZE NB_SUPPRESS_WARNINGS ${coll_nanobind_options}
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/module.cpp ${coll_cuda_module_source})
  coll_set_up_target(${target})
  target_link_libraries(${target} PRIVATE ${table} coll-table)
  target_link_options(${target} PRIVATE LINKER:--gc-sections)  # It needs only the host table's names.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _cuda)
endfunction()
