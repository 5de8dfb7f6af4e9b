# shellcheck shell=bash
# `need THING...` installs what is missing on Debian and Ubuntu, saying so first. Elsewhere it
# lists it and stops.

has_command() { command -v "$1" >/dev/null; }

# Whether the compiler finds any of these headers, also under $CMAKE_PREFIX_PATH.
has_header() {
  local header prefix prefixes flags=()
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do flags+=("-I$prefix/include"); done
  for header; do
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$header" |
      "${CXX:-c++}" "${flags[@]}" -E -x c++ - >/dev/null 2>&1 && return
  done
  return 1
}

# Prints the Debian packages for a thing, if it is missing.
packages_for() {
  case $1 in
    compiler) has_command "${CXX:-c++}" || echo g++ ;;
    fortran) has_command gfortran || echo gfortran ;;
    cmake) has_command cmake || echo cmake ;;
    ninja) has_command ninja || echo ninja-build ;;
    boost) has_header boost/asio/io_context.hpp || echo libboost-dev ;;
    json) has_header nlohmann/json.hpp || echo nlohmann-json3-dev ;;
    catch2) has_header catch2/catch.hpp catch2/catch_test_macros.hpp || echo catch2 ;;
    eigen) has_header eigen3/Eigen/Core || echo libeigen3-dev ;;
    clang)
      [[ -d $(clang++-19 --print-resource-dir 2>/dev/null)/lib/linux ]] ||
        echo clang-19 libclang-rt-19-dev
      has_command llvm-symbolizer-19 || echo llvm-19
      ;;
    lld) has_command ld64.lld-19 || echo lld-19 ;;
    linters)
      for tool in clang-format-19 clang-tidy-19 shellcheck; do has_command $tool || echo $tool; done
      ;;
    mpi)
      has_command mpicxx.mpich || echo libmpich-dev mpich
      has_command mpicxx.openmpi || echo libopenmpi-dev openmpi-bin
      ;;
    builders)
      has_command git || echo git
      has_command pkg-config || echo pkg-config
      has_command bazel || echo bazel-bootstrap
      ;;
    aarch64) has_command qemu-aarch64 && has_command aarch64-linux-gnu-g++ || echo qemu-user g++-aarch64-linux-gnu ;;
    documenters)
      has_command doxygen || echo doxygen
      has_command cmark-gfm || echo cmark-gfm
      has_command python3 || echo python3
      ;;
    ucx) has_header ucp/api/ucp.h || echo libucx-dev ;;
    guests)
      has_command qemu-system-x86_64 || echo qemu-system-x86
      has_command busybox && ! ldd "$(command -v busybox)" &>/dev/null || echo busybox-static
      [[ -e /etc/libibverbs.d/rxe.driver ]] || echo ibverbs-providers
      ;;
    slurm) has_command srun && has_command munge || echo slurmctld slurmd slurm-client munge ;;
    valgrind) has_command valgrind || echo valgrind ;;
    gloo) has_header gloo/allreduce.h || echo libgloo-dev ;;
    gnuplot) has_command gnuplot || echo gnuplot-nox ;;
    namespaces) has_command ip && has_command tc || echo iproute2 ;;
  esac
}

# Ubuntu 22.04's default g++ is 11, and it packages 12 beside it.
choose_compiler() {
  [[ -z ${CXX:-} ]] || return 0
  local major
  major=$(c++ -dumpversion | cut -d. -f1)
  ((major < 12)) || return 0
  has_command g++-12 || install_packages g++-12
  export CXX=g++-12
}

install_packages() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if ! has_command apt-get || ! has_command "${as_root[0]:-env}"; then
    echo "Install these first (the names are Debian's): $*" >&2
    exit 1
  fi
  echo "Installing with apt-get: $*"
  "${as_root[@]}" apt-get update -qq || echo "The package lists could not all be updated." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@"
}

need() {
  local thing missing=() packages
  for thing; do
    read -ra packages <<<"$(packages_for "$thing" | tr '\n' ' ')"
    missing+=("${packages[@]}")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
  [[ " $* " != *" compiler "* ]] || choose_compiler
}
