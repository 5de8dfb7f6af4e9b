# shellcheck shell=bash
# Lints and tests the Python package.
oldest_pytorch=$PWD/build/py-oldest
newest_pytorch=$PWD/build/py-newest

python_testers=(pytest expecttest hypothesis numpy)
# The tests in python/tests/package also use mypy, and build with uv.
python_linters=("ruff==0.17.8" "mypy==2.5.0" "nanobind>=3.1,<4" scikit-build-core uv)
# For python/tests/programs.
python_programs=(lightning torchmetrics transformers accelerate)

fetch_oldest_pytorch() { fetch "$oldest_pytorch" 'pytorch=2.8=cpu_generic*' python=3.10 pip; }

fetch_both_pytorches() {
  local install=("$manylinux/bin/uv" pip install --quiet --python)
  fetch "$newest_pytorch" python=3.12 pip
  "${install[@]}" "$newest_pytorch" --upgrade torch "${python_programs[@]}" "${python_testers[@]}" "${python_linters[@]}"
  fetch_oldest_pytorch
  "${install[@]}" "$oldest_pytorch" "${python_testers[@]}"
}

# lint_python PREFIX
lint_python() {
  "$1/bin/ruff" check python bench tools
  "$1/bin/ruff" format --check python bench tools
  "$1/bin/mypy"
}

# install_wheel PREFIX: with its dependencies, and with no compiler on the PATH.
install_wheel() {
  local pip=(env -u CXX -u CC PATH=/nonexistent "$1/bin/python" -m pip --quiet --quiet)
  "${pip[@]}" uninstall --yes coll nanobind-backend
  "${pip[@]}" install --only-binary :all: build/dist/*.whl
}

# check_from_source PREFIX [PYTEST_OPTION...]: in an environment that has PyTorch already.
check_from_source() {
  local install=("$1/bin/python" -m pip install --root-user-action ignore)
  "${install[@]}" --quiet "${python_testers[@]}" "${python_linters[@]}"
  "${install[@]}" --no-deps . --config-settings cmake.define.COLL_WERROR="${COLL_WERROR:-OFF}"
  lint_python "$1"
  tidy_python "$1/bin/python"
  "$1/bin/pytest" python/tests --ignore python/tests/programs "${@:2}"
}

# check_wheel [PYTEST_OPTION...]: one wheel, with the oldest PyTorch that coll supports and the newest.
check_wheel() {
  fetch_manylinux
  # One file takes most of the compile, so this has the other core.
  (
    renice 10 $BASHPID >/dev/null
    fetch_both_pytorches
    lint_python "$newest_pytorch"
  ) &
  local linting=$!
  build_wheel
  wait $linting

  tidy_python "$newest_pytorch/bin/python" &
  local tidying=$!
  install_wheel "$oldest_pytorch"
  install_wheel "$newest_pytorch"
  "$newest_pytorch/bin/pytest" python/tests/package
  wait $tidying

  # Nothing runs beside these, since some of them have deadlines.
  "$oldest_pytorch/bin/pytest" python/tests --ignore python/tests/package --ignore python/tests/programs "$@"
  "$newest_pytorch/bin/pytest" python/tests --ignore python/tests/package "$@"
}

check_python() {
  need compiler cmake ninja boost json linters
  if [[ -n ${COLL_PYTHON:-} ]]; then
    check_from_source "$COLL_PYTHON" "$@"
  else
    check_wheel "$@"
  fi
}
