#!/usr/bin/env bash
# usage: mpirun.sh BIN_DIRECTORY COMPILED_LIBRARY MPIEXEC MPICXX [COMPILER_FLAG...]
# Starts jobs under a real mpiexec, of Open MPI, MPICH or Intel MPI, on one host and on three.
source "$(dirname "$0")/../support/namespaces.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
bin=$1 library=$2 mpiexec=$3 mpicxx=$4
shift 4
require "$mpiexec"
require "$mpicxx"
source "$(dirname "$0")/any_launcher.sh"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_CXX=${CXX:-c++} MPICH_CXX=${CXX:-c++}

# The launcher runs on c, which is not rank 0's host.
version=$("$mpiexec" --version)
if [[ $version == *Intel* ]]; then
  here=(timeout 60 "$on" c "$mpiexec")
  export FI_PROVIDER=tcp FI_TCP_IFACE=eth0 I_MPI_PIN=off
  across=("${here[@]}" -bootstrap rsh -bootstrap-exec "$remote" -iface eth0 -localhost 10.7.0.3 -hosts "node-a,node-b" -ppn 2)
elif [[ $version == *HYDRA* ]]; then
  here=(timeout 60 "$on" c "$mpiexec")
  # Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize with no coll in the program.
  export UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=eth0
  across=("${here[@]}" -launcher rsh -launcher-exec "$remote" -iface eth0 -hosts "node-a:2,node-b:2")
else
  # Open MPI itself needs to be told of docker0.
  export OMPI_MCA_oob_tcp_if_include=eth0 PRTE_MCA_prte_if_include=eth0
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct OMPI_MCA_btl_tcp_if_include=eth0
  here=(timeout 60 "$on" c "$mpiexec" --oversubscribe --bind-to none)
  across=("${here[@]}" --mca plm_rsh_agent "$remote" --host "node-a:2,node-b:2")
fi

expect 0 "" "${here[@]}" -n 3 "$bin/rank"
count 3 "of 3 is right, on 1 hosts, and listens only locally"
check_launcher 1 "${here[@]}" -n 4
check_launcher 2 "${across[@]}" -n 4
expect 0 "of 2 is right" "${here[@]}" -n 1 "$bin/coll-run" -n 2 "$bin/rank"
# Only /proc shows that mpiexec is the inner one.
is_posix_build || expect 0 "of 3 is right" "$bin/coll-run" -n 1 "${here[@]}" -n 3 "$bin/rank"

# A script makes one job of two launches.
cat >"$scratch/half" <<'SCRIPT'
#!/bin/sh
export RANK=$(($2 + $PMI_RANK$OMPI_COMM_WORLD_RANK)) WORLD_SIZE=4 MASTER_ADDR=127.0.0.1 MASTER_PORT=1
exec "$1"
SCRIPT
in_halves() {
  mkdir -p "$scratch/other"
  TMPDIR=$scratch/other "${here[@]}" -n 2 sh "$scratch/half" "$bin/rank" 2 &
  "${here[@]}" -n 2 sh "$scratch/half" "$bin/rank" 0 && wait $!
}
expect 0 "" in_halves
count 4 "of 4 is right"

# The ranks that wait for rank 3 are suspended for longer than their timeout.
cat >"$scratch/suspended" <<'SCRIPT'
#!/bin/sh
[ "$PMI_RANK$OMPI_COMM_WORLD_RANK" != 3 ] || { sleep 4 && exec "$1"; }
COLL_CONNECT_TIMEOUT=3 "$1" &
sleep 0.5 && kill -STOP $! && sleep 3.2 && kill -CONT $! && wait $!
SCRIPT
expect 0 "of 4 is right" "${across[@]}" -n 4 sh "$scratch/suspended" "$bin/rank"

# These give the size only when they are asked.
prterun=$(dirname "$(command -v "$mpiexec")")/prterun
if [[ $version == *HYDRA* ]]; then
  expect 0 "" "${here[@]}" -n 2 "$bin/rank" late
  count 2 "right at exit"
  expect 0 "of 1 is right" "${here[@]}" -pmi-port -n 1 "$bin/rank"
  check_launcher 2 "${across[@]}" -pmi-port -n 4
elif [[ -x $prterun ]]; then
  plain=(timeout 60 "$on" c "$prterun" --allow-run-as-root --map-by :oversubscribe --bind-to none)
  expect 0 "of 1 is right" "${plain[@]}" -n 1 "$bin/rank"
  check_launcher 2 "${plain[@]}" --prtemca plm_ssh_agent "$remote" --host "node-a:2,node-b:2" -n 4
elif [[ $version != *Intel* ]]; then
  check_launcher 2 "${across[@]}" -n 4 env -u OMPI_COMM_WORLD_RANK
fi

expect 0 "" "$mpicxx" -std=c++20 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "$@" -I"$root/include" \
  -DCOLL_SEPARATE_COMPILATION ${COLL_TEST_POSIX:+-DCOLL_PORTABLE_POSIX} "$root/tests/bootstrap/with_mpi.cpp" "$library" -o "$scratch/with_mpi"
for order in coll-first mpi-first from-mpi; do
  expect 0 "" "${here[@]}" -n 4 "$scratch/with_mpi" $order
  count 4 "both agree"
  expect 0 "" "${across[@]}" -n 4 "$scratch/with_mpi" $order
  count 4 "both agree"
done
