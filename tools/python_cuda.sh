# shellcheck shell=bash disable=SC2154 # tools/dev and its other parts set the variables.
# Builds the Python package with its module for CUDA tensors, for gpu-check and for the CPU stand-in.
module_builder=$PWD/build/module-builder

# prepare_python_folder FOLDER: gets what the modules are built with, and what they import on each
# Python that the GPU's machine may have.
prepare_python_folder() {
  local version install=("$module_builder/bin/uv" pip install --quiet --python "$module_builder")
  fetch "$module_builder" python=3.10 uv
  "${install[@]}" "$nanobind_release"
  for version in 3.10 3.11 3.12 3.13 3.14; do
    "${install[@]}" --target "$1-python/$version" --python-version $version --only-binary :all: nanobind-backend
  done
}

# test_on_stand_in PREFIX: with that environment's PyTorch.
test_on_stand_in() {
  if ! has_command nvcc && [[ -z ${COLL_TEST_NO_SKIPS:-} ]]; then
    echo "There is no nvcc on the PATH, so the tests of CUDA tensors are left out."
    return
  fi
  local folder=build/dev/stand-in-check
  need compiler cmake ninja boost json catch2 eigen
  prepare_python_folder $folder
  build dev stand-in-python "${testing[@]}" -DCOLL_TEST_PYTHON="$module_builder/bin/python"
  tests/device/pytorch.sh $folder "$1/bin/python" "$module_builder/bin/python"
}
