#!/usr/bin/env bash
# usage: hosts.sh FOLDER MPIEXEC [LIBRARY_WITH_UCX]
# Across hosts, libcoll-mpi.so does the part within each, and leaves the network to MPI.
source "$(dirname "$0")/../support/namespaces.sh"
source "$(dirname "$0")/common.sh"
mount -t tmpfs tmpfs /dev/shm  # An MPI that is aborted leaves files there.

# job "HOST:RANKS,..." ARGUMENT...
job() {
  local launch=(timeout 60 "$on" c "$mpiexec") ranks
  ranks=$(($(sed 's/[a-z-]*://g; s/,/+/g' <<<"$1")))
  if is_open_mpi; then
    launch+=(--oversubscribe --bind-to none --mca plm_rsh_agent "$remote" --host "$1" -x COLL_MPI_REPORT)
  else
    launch+=(-launcher rsh -launcher-exec "$remote" -iface eth0 -hosts "$1")
  fi
  "${launch[@]}" -n "$ranks" env LD_PRELOAD="$library" "${settings[@]}" "$app" "${@:2}"
}
export OMPI_MCA_oob_tcp_if_include=eth0 PRTE_MCA_prte_if_include=eth0 OMPI_MCA_mpi_yield_when_idle=1
# Open MPI 5's HAN all-gather, with which the results are compared, mixes up derived datatypes.
export OMPI_MCA_coll=^han
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct OMPI_MCA_btl_tcp_if_include=eth0
# Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize with no coll in the program.
export UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=eth0

within="served within each host, and by MPI between hosts"
settings=()
if (($# == 3)); then
  # These hosts have no RDMA device. When told to, coll takes UCX's own TCP for one.
  library=$3
  passes 4 job node-a:2,node-b:2 one-sum
  reported MPI_Allreduce 4 "$within"
  await_carriers
  settings=(COLL_TRANSPORT=ucx UCX_TLS=tcp UCX_NET_DEVICES=eth0)
  passes 4 job node-a:2,node-b:2 across-hosts
  reported MPI_Scatter 4 served
  lacks "crosses the network|between hosts"
  passes 4 job node-a:2,node-b:2 communicators
  reported MPI_Allreduce 23 served
  exit
fi

passes 4 job node-a:2,node-b:2 across-hosts
for function in Barrier Allreduce Reduce Bcast Allgather; do reported MPI_$function '[0-9]+' "$within"; done
reported MPI_Scatter '[0-9]+' "passed on: it crosses the network"
passes 3 job node-a:1,node-b:2 across-hosts
reported MPI_Allreduce '[0-9]+' "$within"
passes 4 job node-a:2,node-b:2 communicators
reported MPI_Allreduce '[0-9]+' "$within"
passes 3 job node-a:2,node-b:1 progress
passes 3 job node-a:2,node-b:1 repeated
passes 2 job node-a:1,node-b:1 one-sum
reported MPI_Allreduce 2 "passed on: it crosses the network"

is_diagnosed "in the communicator they are 1, 2" job node-a:1,node-b:2 counts
