#!/usr/bin/env bash
# usage: srun.sh BIN_DIRECTORY
# Starts jobs under a real Slurm, on three hosts.
source "$(dirname "$0")/../support/namespaces.sh"
bin=$1
require slurmctld
require mpiexec.mpich
source "$(dirname "$0")/any_launcher.sh"
source "$(dirname "$0")/slurm_cluster.sh"
login=(timeout 60 "$on" c)

expect 0 "" "${login[@]}" srun -N 3 -n 6 "$bin/rank"
count 6 "of 6 is right, on 3 hosts"
check_launcher 1 "${login[@]}" srun -N 1 -n 4
check_launcher 2 "${login[@]}" srun --mpi=pmi2 -N 2 -n 4
expect 0 "of 4 is right" "${login[@]}" srun --mpi=pmix -N 1 -n 4 "$bin/rank"

# Heterogeneous jobs and steps, with rank 0 on the first host of the list and on others.
for first in n1 n3; do
  expect 0 "" "${login[@]}" srun -n 1 -w $first "$bin/rank" : -n 2 -w n2 "$bin/rank"
  count 3 "of 3 is right, on 2 hosts"
done
expect 0 "" "${login[@]}" salloc -N 3 --exclusive srun -n 2 -w n2 "$bin/rank" : -n 4 -w n1,n3 "$bin/rank"
count 6 "of 6 is right, on 3 hosts"
printf '%s\n' n2 n1 n3 n1 >"$scratch/layout"
SLURM_HOSTFILE=$scratch/layout expect 0 "" "${login[@]}" srun -n 4 -m arbitrary "$bin/rank"
count 4 "of 4 is right, on 3 hosts"

# A batch script is no step, and another launcher within Slurm is the inner one.
expect 0 "" "${login[@]}" sbatch --wait -N 2 -n 4 -o "$scratch/batch" --wrap \
  "$bin/rank && srun $bin/rank && mpiexec.mpich -iface eth0 -n 3 $bin/rank"
mv "$scratch/batch" "$scratch/output"
count 1 "of 1 is right"
count 4 "of 4 is right"
count 3 "of 3 is right"
expect 0 "of 3 is right" "${login[@]}" srun -n 1 mpiexec.mpich -launcher fork -n 3 "$bin/rank"
expect 0 "of 3 is right" "${login[@]}" mpiexec.mpich -n 1 srun -N 2 -n 3 "$bin/rank"

# A step of one task is the rank that its script says.
one_each() {
  export WORLD_SIZE=2 MASTER_ADDR=10.7.0.1 MASTER_PORT=1
  RANK=1 "${login[@]}" srun -n 1 -w n2 "$bin/rank" &
  RANK=0 "${login[@]}" srun -n 1 -w n1 "$bin/rank" && wait $!
}
(expect 0 "of 2 is right, on 2 hosts" one_each)

# With no scontrol, nothing can find the host that Slurm calls n1.
COLL_CONNECT_TIMEOUT=1 expect 1 'cannot resolve "n1"' "${login[@]}" srun -N 2 env PATH=/none "$bin/rank"
