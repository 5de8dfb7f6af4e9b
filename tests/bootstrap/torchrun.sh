#!/usr/bin/env bash
# usage: torchrun.sh BIN_DIRECTORY TORCHRUN
# Starts jobs under a real torchrun, on one host and on two.
source "$(dirname "$0")/../support/namespaces.sh"
bin=$1 torchrun=$2
require "$torchrun"
source "$(dirname "$0")/any_launcher.sh"
# torchrun's agents find each other by their hosts' names, which must not be loopback addresses.
for host in a b; do printf '127.0.0.1 localhost\n10.7.0.1 node-a\n10.7.0.2 node-b\n' >"$scratch/hosts-$host"; done

check_launcher 1 timeout 120 "$on" a "$torchrun" --nproc-per-node 4 --no-python
RANK=0 WORLD_SIZE=2 MASTER_ADDR=localhost expect 0 "" timeout 120 "$on" a \
  mpiexec.mpich -n 1 "$torchrun" --nproc-per-node 2 --no-python "$bin/rank"
count 2 "of 2 is right"

# The manual's command, on each host.
read -ra flags < <(sed -n 's/^torchrun \(.*\) \.\/app$/\1/p' "$(dirname "$0")/../../docs/clusters.md" | sed 's/ 8 / 2 /g; s/node1/node-a/')
on_both() {
  timeout 120 "$on" b "$torchrun" "${flags[@]}" "$@" &
  timeout 120 "$on" a "$torchrun" "${flags[@]}" "$@" && wait $!
}
expect 0 "" on_both "$bin/rank"
count 4 "of 4 is right, on 2 hosts"
