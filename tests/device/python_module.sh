#!/usr/bin/env bash
# usage: python_module.sh PYTHON FOLDER
# The module that nvcc has built loads with no CUDA library and no PyTorch, and says what it lacks.
source "$(dirname "$0")/../support/common.sh"
version=$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])')

needed=$(readelf --dynamic "$2/coll/_cuda.abi3.so" | grep NEEDED)
[[ $needed != *libcu* ]] || fail "it links to a CUDA library: $needed"
CUDA_VISIBLE_DEVICES="" PYTHONPATH=$2/coll:$2/$version expect 0 "host calls still work" \
  "$1" -B -c 'import _cuda; print(_cuda.find_missing())'
