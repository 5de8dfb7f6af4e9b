# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The PyTorch backend on CUDA tensors. The folder has coll's package, and the machine must have PyTorch.

run_steps() {
  local python=${COLL_CHECK_PYTHON:-python3} version part
  local main=("$python" -B "$work/python/main.py")
  lack="python.tar.gz could not be unpacked"
  mkdir "$work/python" && tar -xzf "$here/python.tar.gz" -C "$work/python" || return
  lack="there is no $python"
  version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') || return
  lack="$python is Python $version, and this folder's modules are not built for that"
  [[ -d $work/python/$version ]] || return
  lack="$python has no PyTorch"
  "$python" -c 'import importlib.util, sys; sys.exit(importlib.util.find_spec("torch") is None)' || return
  lack=""

  export PYTHONPATH=$work/python/$version${PYTHONPATH:+:$PYTHONPATH}
  unset PYTORCH_CUDA_ALLOC_CONF PYTORCH_ALLOC_CONF
  for part in results streams training; do
    step 80 "$part" "${main[@]}" $part
    lack=$(sed -n 's/^Skipped: //p' "$log" 2>/dev/null)
    # The program has found that its PyTorch cannot use a GPU.
    [[ -z $lack ]] || { : >"$logs/steps.txt" && return; }
  done
  PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True step 80 "expandable segments" "${main[@]}" streams training
  step 110 failures "${main[@]}" failures
}

summarise() {
  if [[ -n $lack ]]; then
    echo "SKIPPED, so nothing was checked: $lack."
    echo "Set COLL_CHECK_PYTHON to a Python that has PyTorch 2.8 or later for CUDA."
    return
  fi
  cat "$logs"/[0-9]*.txt | grep -m1 '^PyTorch '
  cat "$logs"/[0-9]*.txt | grep '^FAILED ' | head -n 12
  awk -F '\t' '{ printf "%-24s %s\n", $4, $1 }' "$logs/steps.txt"
}
