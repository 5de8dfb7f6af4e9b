#!/usr/bin/env bash
# usage: pytorch.sh FOLDER PYTHON_WITH_PYTORCH PYTHON_WITHOUT
# Runs the checks of CUDA tensors on the stand-in, one part of them through gpu-check's command.
source "$(dirname "$0")/../support/common.sh"
folder=$1 python=$2
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')

export COLL_CHECK_PYTHON=$python COLL_CHECK_ONLY=^training
COLL_CHECK_PYTHON=$3 expect 1 "SKIPPED, so nothing was checked: $3 has no PyTorch" "$folder/run" pytorch "$scratch"
CUDA_VISIBLE_DEVICES="" expect 1 "SKIPPED, so nothing was checked: PyTorch" "$folder/run" pytorch "$scratch"

export STAND_IN_PAGEABLE=1
expect 0 "1 passed, 0 failed" "$folder/run" pytorch "$scratch"
PYTHONPATH=$folder-python/$version "$python" -B "$folder-python/main.py" results streams failures
