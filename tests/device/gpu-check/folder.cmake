# What goes into gpu-check's folder, whether nvcc builds it or it is rehearsed on the stand-in.

set(coll_device_tests probes results calls groups buffers streams failure soak)
set(coll_nccl_tests nccl/calls nccl/communicators)
foreach(tests IN ITEMS coll_device_tests coll_nccl_tests)
  list(TRANSFORM ${tests} REPLACE ".+" "${PROJECT_SOURCE_DIR}/tests/device/\\0_test.cu")
endforeach()

function(coll_copy_gpu_scripts folder)
  foreach(script IN ITEMS run check.sh sweep.sh sweep.awk soak.sh pytorch.sh)
    configure_file(${PROJECT_SOURCE_DIR}/tests/device/gpu-check/${script} ${folder}/${script} COPYONLY)
  endforeach()
endfunction()
