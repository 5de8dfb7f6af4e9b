# shellcheck shell=bash
# Lints and tests the Python package.
oldest_pytorch=$PWD/build/py-oldest
newest_pytorch=$PWD/build/py-newest

python_testers=(pytest expecttest hypothesis numpy)
nanobind_release=$(grep -o -m1 'nanobind>=[^"]*' pyproject.toml)
python_linters=("ruff==0.17.8" "mypy==2.5.0" "$nanobind_release")
# For python/tests/programs.
python_programs=(lightning torchmetrics transformers accelerate)

fetch_oldest_pytorch() { fetch "$oldest_pytorch" 'pytorch=2.8=cpu_generic*' python=3.10 pip; }

# After fetch_manylinux, which brings uv. torch is named first, so that uv would rather take older
# releases of the others than of torch.
fetch_both_pytorches() {
  local install=("$manylinux/bin/uv" pip install --quiet --python)
  fetch "$newest_pytorch" python=3.12 pip
  "${install[@]}" "$newest_pytorch" --upgrade torch "${python_programs[@]}" "${python_testers[@]}" "${python_linters[@]}"
  fetch_oldest_pytorch
  "${install[@]}" "$oldest_pytorch" "${python_testers[@]}"
}

# lint_python PREFIX [MYPY_OPTION...]
lint_python() {
  "$1/bin/ruff" check python bench examples tools
  "$1/bin/ruff" format --check python bench examples tools
  "$1/bin/mypy" "${@:2}"
}

# install_wheel PREFIX: with its dependencies, and with no compiler on the PATH.
install_wheel() {
  local pip=(env -u CXX -u CC PATH=/nonexistent PIP_ROOT_USER_ACTION=ignore "$1/bin/python" -m pip --quiet)
  "${pip[@]}" --quiet uninstall --yes coll nanobind-backend
  "${pip[@]}" install --only-binary :all: build/dist/*.whl
}

# Builds one wheel and installs it beside both releases of PyTorch. Nothing here has a deadline.
build_and_lint_wheel() {
  need compiler cmake ninja boost json linters
  fetch_manylinux
  "$manylinux/bin/uv" pip install --quiet --python "$manylinux" "$nanobind_release"

  # Each of the three mostly uses one core, or waits for the network.
  local started=() job status=0
  tidy_python "$manylinux/bin/python" &
  started+=($!)
  build_wheel &
  started+=($!)
  (
    fetch_both_pytorches
    lint_python "$newest_pytorch"
    # uv leaves the bytecode to the first import, which every rank of the first test would repeat.
    "$newest_pytorch/bin/python" -c "import torch.distributed.run$(printf ', %s' "${python_programs[@]}")"
  ) &
  started+=($!)
  for job in "${started[@]}"; do wait "$job" || status=$?; done
  ((status == 0)) || exit $status

  install_wheel "$oldest_pytorch"
  install_wheel "$newest_pytorch"
  "$newest_pytorch/bin/pytest" python/tests/package/{test_*,check_dist}.py
}

# test_with PREFIX [PYTEST_OPTION...]
test_with() {
  [[ -x $1/bin/pytest ]] || {
    echo 'Run "tools/dev python build" first.' >&2
    exit 1
  }
  "$1/bin/python" -c 'from importlib.metadata import version; print("With PyTorch", version("torch"))'
  "$1/bin/pytest" python/tests "${@:2}"
}

test_wheel() {
  test_with "$newest_pytorch" --ignore python/tests/package "$@"
  test_with "$oldest_pytorch" --ignore python/tests/package --ignore python/tests/programs "$@"
  (($# > 0)) || test_on_stand_in "$newest_pytorch"
}

# build_and_lint_in PREFIX: from source, in an environment that has PyTorch already.
build_and_lint_in() {
  need compiler cmake ninja boost json linters
  local install=("$1/bin/python" -m pip install --root-user-action ignore)
  "${install[@]}" --quiet "${python_testers[@]}" "${python_linters[@]}"
  "${install[@]}" --no-deps . --config-settings cmake.define.COLL_WERROR="${COLL_WERROR:-OFF}"
  # PyTorch's annotations change with each release and coll's fit the newest, so here mypy reads only coll's.
  lint_python "$1" --no-site-packages --ignore-missing-imports --allow-subclassing-any \
    --allow-untyped-decorators --no-warn-return-any --no-warn-unused-ignores
  tidy_python "$1/bin/python"
}

# check_python [build | test] [PYTEST_OPTION...]
check_python() {
  local half="" build=(build_and_lint_wheel) test=(test_wheel)
  unset PYTHONDONTWRITEBYTECODE  # Without bytecode, each rank takes twice as long to import PyTorch.
  case ${1:-} in build | test) half=$1 && shift ;; esac
  if [[ -n ${COLL_PYTHON:-} ]]; then
    build=(build_and_lint_in "$COLL_PYTHON")
    test=(test_with "$COLL_PYTHON" --ignore python/tests/programs)
  fi
  [[ $half == test ]] || "${build[@]}"
  [[ $half == build ]] || "${test[@]}" "$@"
}

# check_installs [PYTEST_OPTION...]: most of these tests compile the package.
check_installs() {
  need compiler builders ucx
  fetch_manylinux
  fetch_both_pytorches
  "$newest_pytorch/bin/pytest" python/tests/package/check_installs.py --durations 0 "$@"
}
