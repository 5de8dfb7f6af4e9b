# shellcheck shell=bash
# Builds the Python package's sdist, and from that its manylinux wheel for x86-64, without a container.
manylinux=$PWD/build/manylinux

# What a manylinux_2_28 image has: a recent g++ that links to an old glibc and an old libstdc++.
fetch_manylinux() {
  [[ $(uname -sm) == "Linux x86_64" ]] || {
    echo "The manylinux wheel is built on Linux for x86-64. Here, \"pip wheel .\" builds one for this machine." >&2
    exit 1
  }
  fetch "$manylinux" gxx_impl_linux-64=12 sysroot_linux-64=2.28 python=3.10 uv
  "$manylinux/bin/uv" pip install --quiet --python "$manylinux" auditwheel abi3audit patchelf
  # conda-forge's specs differ from g++'s own by an rpath to this folder.
  rm -f "$manylinux"/lib/gcc/*/*/specs

  # The module must share one C++ runtime with PyTorch and nanobind, because exceptions pass between
  # them. So it links to g++ 7's shared library, and takes only what that lacks from the static one,
  # as Red Hat's toolsets do.
  local old=$manylinux/libstdc++-7
  [[ -d $old/lib ]] || conda_forge "$old" libstdcxx-ng=7.5
  mkdir -p "$manylinux/link"
  echo "INPUT(\"$old/lib/libstdc++.so.6\" -l:libstdc++.a)" >"$manylinux/link/libstdc++.so"
}

# build_wheel [cuda]: leaves the two packages in build/dist.
build_wheel() {
  local cuda=OFF compiler=$manylinux/bin/x86_64-conda-linux-gnu-g++ work=build/dist-work
  case $* in
    "") ;;
    cuda) cuda=ON ;;
    *) echo "usage: tools/dev wheel [cuda]" >&2 && exit 2 ;;
  esac
  fetch_manylinux
  rm -rf $work build/dist
  local build=("$manylinux/bin/uv" build --python "$manylinux" --out-dir "$work")
  "${build[@]}" --sdist
  # This compiler does not look in /usr/include. The caller's flags, such as -march=native, must not
  # reach a wheel for other machines.
  CXX=$compiler CXXFLAGS="" LDFLAGS=-L$manylinux/link CUDAHOSTCXX=$compiler CUDAFLAGS="" \
    COLL_PYTHON_ABI3=ON COLL_PYTHON_CUDA=$cuda "${build[@]}" --wheel $work/*.tar.gz \
    --config-setting cmake.define.COLL_WERROR="${COLL_WERROR:-OFF}"
  "$manylinux/bin/abi3audit" --strict $work/*.whl
  PATH=$manylinux/bin:$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat \
    --wheel-dir build/dist $work/*.whl
  mv $work/*.tar.gz build/dist
  du -h build/dist/*
}
