#!/usr/bin/env bash
# usage: mpirun.sh BIN_DIRECTORY PREBUILT_LIBRARY MPIEXEC MPICXX [COMPILER_FLAG...]
# Starts jobs under a real mpiexec, of Open MPI or MPICH, on one host and on three.
if ! command -v "$3" >/dev/null || ! command -v "$4" >/dev/null; then
  echo "Skipped: $3 is not installed."
  exit 77
fi
source "$(dirname "$0")/namespaces.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
bin=$1 prebuilt=$2 mpiexec=$3 mpicxx=$4
shift 4
export COLL_CONNECT_TIMEOUT=30 COLL_TIMEOUT=30 TMPDIR=$scratch
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_CXX=${CXX:-c++} MPICH_CXX=${CXX:-c++}
count() { [[ $(grep -Ec "$2" "$scratch/output") == "$1" ]] || fail "not $1 of \"$2\" in: $(<"$scratch/output")"; }

# In place of ssh.
cat >"$scratch/remote" <<SCRIPT
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\${1#node-}
shift
exec "$on" "\$host" sh -c "\$*"
SCRIPT
chmod +x "$scratch/remote"

# The launcher runs on c, which is not rank 0's host.
if [[ $("$mpiexec" --version) == *HYDRA* ]]; then
  here=(timeout 60 "$on" c "$mpiexec")
  # Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize with no coll in the program.
  export UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=eth0
  across=("${here[@]}" -launcher rsh -launcher-exec "$scratch/remote" -iface eth0 -hosts "node-a:2,node-b:2")
else
  # Open MPI itself needs to be told of docker0.
  export OMPI_MCA_oob_tcp_if_include=eth0 PRTE_MCA_prte_if_include=eth0
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct OMPI_MCA_btl_tcp_if_include=eth0
  here=(timeout 60 "$on" c "$mpiexec" --oversubscribe --bind-to none)
  across=("${here[@]}" --mca plm_rsh_agent "$scratch/remote" --host "node-a:2,node-b:2")
fi

expect 0 "" "${here[@]}" -n 3 "$bin/rank"
count 3 "of 3 is right, on 1 hosts, and listens only locally"
expect 0 "" "${across[@]}" -n 4 "$bin/rank"
count 4 "of 4 is right, on 2 hosts"
expect 0 "of 2 is right" "${here[@]}" -n 1 "$bin/coll-run" -n 2 "$bin/rank"

expect 0 "" "$mpicxx" -std=c++20 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "$@" -I"$root/include" \
  -include "$root/tests/support/prebuilt.hpp" "$root/tests/programs/with_mpi.cpp" "$prebuilt" -o "$scratch/with_mpi"
for order in coll-first mpi-first from-mpi; do
  expect 0 "" "${here[@]}" -n 4 "$scratch/with_mpi" $order
  count 4 "both agree"
  expect 0 "" "${across[@]}" -n 4 "$scratch/with_mpi" $order
  count 4 "both agree"
done
