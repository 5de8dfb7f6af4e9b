# shellcheck shell=bash
# Prints the flags that compile CUDA code as C++ on the stand-in. Run it from the project's root.
stand_in_flags() {
  local cuda
  cuda=$(nvcc --dryrun -c -x cu /dev/null 2>&1 | sed -n 's/^#\$ INCLUDES="-I\([^"]*\)".*/\1/p')
  echo "-Itests/device/stand_in/include -isystem $cuda -isystem $cuda/cccl"
}
