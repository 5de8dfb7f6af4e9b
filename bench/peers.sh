# shellcheck shell=bash
# The MPIs that coll is raced against. They come from conda-forge and PyPI, into build/peers (or $COLL_PEERS).
peers=${COLL_PEERS:-$PWD/build/peers}

# build_against MPI SOURCE PROGRAM [COMPILER_ARGUMENT...], where MPI is mpich, openmpi or intel.
build_against() {
  local prefix=$peers/$1
  if [[ ! -x $prefix/bin/mpiexec ]]; then
    local installer
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "Fetching $1 needs micromamba, mamba or conda on the PATH." >&2
      exit 1
    }
    echo "Fetching $1 into $prefix" >&2
    local create=("$installer" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge)
    if [[ $1 == intel ]]; then
      "${create[@]}" python=3.12 pip >&2
      "$prefix/bin/pip" install --quiet --root-user-action ignore impi-rt impi-devel >&2
    else
      "${create[@]}" "$1=5" >&2
    fi
  fi
  [[ ! -e $3 || -n $(find include "$(dirname "$2")" -name '*pp' -newer "$3") ]] || return 0
  echo "Building against $1" >&2
  "${CXX:-g++}" -std=c++20 -O2 -Iinclude -idirafter "$prefix/include" "$2" "${@:4}" \
    "$prefix/lib/libmpi.so" -Wl,--disable-new-dtags,-rpath,"$prefix/lib" \
    -Wl,--allow-shlib-undefined -o "$3"
}

# The MPIs allocate scratch in every large call; this keeps malloc from returning it.
export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4294967296
export I_MPI_ROOT=$peers/intel OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
