#!/usr/bin/env bash
# usage: hosts.sh BIN_DIRECTORY
# Starts jobs across hosts that are set up as awkwardly as real ones.
# shellcheck disable=SC2016 # Each rank's shell expands these.
source "$(dirname "$0")/../support/namespaces.sh"
bin=$1
export COLL_CONNECT_TIMEOUT=20 COLL_TIMEOUT=20

# job "HOST..." SET_UP [COMMAND...]: a rank on each host listed, whose shell runs SET_UP first with
# $r and $n set. It ends with the last status that was not 0.
job() {
  local hosts set_up=$2 rank pids=() status=0
  read -ra hosts <<<"$1"
  shift 2
  for rank in "${!hosts[@]}"; do
    r=$rank n=${#hosts[@]} "$on" "${hosts[rank]}" bash -ec "$set_up"'; exec "$@"' - "${@:-$bin/rank}" &
    pids+=($!)
  done
  for rank in "${pids[@]}"; do wait "$rank" || status=$?; done
  return $status
}
at() { echo "export COLL_RANK=\$r COLL_SIZE=\$n COLL_ROOT='$1'"; }
says() { grep -Eq "$1" "$scratch/output" || fail "no \"$1\" in: $(<"$scratch/output")"; }
count() { [[ $(grep -Ec "$2" "$scratch/output") == "$1" ]] || fail "not $1 of \"$2\" in: $(<"$scratch/output")"; }
six="a a b b c c"

# Past docker0, and past a name that is loopback on its own host. Shared memory and TCP mix.
COLL_LOG=" Info" expect 0 "" job "$six" "$(at node-a:29400)"
count 6 "is right, on 3 hosts"
count 1 "^coll: 6 ranks"
says "ranks 2-3: shm with one another"
says "rank 1: tcp at 10.7.0.1, because it is on rank 0's host"
says "ranks 4-5: tcp at 10.7.0.3, because it reached rank 0 from there"

# The root's name is not known yet, or is still another host's, as when Kubernetes starts pods.
for stale in "" "10.7.0.3 pod-0"; do
  cp "$scratch/hosts-b" "$scratch/known"
  echo "$stale" >>"$scratch/hosts-b"
  (sleep 0.5 && echo "10.7.0.1 pod-0" | cat "$scratch/known" - >"$scratch/hosts-b") &
  expect 0 "on 2 hosts" job "a b" "$(at pod-0:29400)"
  cat "$scratch/known" >"$scratch/hosts-b"
done
COLL_CONNECT_TIMEOUT=300ms expect 1 'cannot resolve "pod-0"' job "a b" "$(at pod-0:29400)"

# A job on one host listens on loopback alone, whatever address it met at.
for transport in auto tcp; do
  COLL_TRANSPORT=$transport expect 0 "" job "a a a" "$(at 10.7.0.1:29400)"
  count 3 "listens only locally"
done

# More ranks than rank 0 serves itself.
expect 0 "36 ranks" job "$six $six $six $six $six $six" "$(at node-a:29400)" "$bin/rank" quick

# The variables that srun and torchrun set across hosts.
slurm='export SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=$n SLURM_STEP_NUM_NODES=3 SLURM_JOB_ID=7 SLURM_STEP_ID=0'
expect 0 "on 3 hosts" job "$six" "$slurm SLURM_STEP_NODELIST='node-[a,b],node-c'"
expect 0 "on 2 hosts" job "b a b a" 'export RANK=$r WORLD_SIZE=$n LOCAL_WORLD_SIZE=2 MASTER_ADDR=node-b MASTER_PORT=29500'

# IPv6 by address; both families, resolved in different orders.
expect 0 "listens fd07::2" job "a b c" "$(at '[fd07::1]:29400')"
echo "fd07::1 both" >>"$scratch/hosts-b"
printf '10.7.0.1 both\nfd07::1 both\n' >>"$scratch/hosts-c"
expect 0 "on 3 hosts" job "$six" "$(at both:29400); ((r > 1)) || COLL_ROOT=node-a:29400"

# One name and nothing shared; and one network under two names, with a useless /dev/shm.
NAME=twin expect 0 "on 2 hosts" job "a b" "$(at 10.7.0.1:29400)"
modes=(size=1m ro)
if is_posix_build; then modes=(rw); fi  # Only a memfd can do without /dev/shm.
for mode in "${modes[@]}"; do
  expect 0 "on 1 hosts" job "a a" "$(at localhost:29400); hostname box-\$r; mount -t tmpfs -o $mode tmpfs /dev/shm"
done

# An interface as people name it.
for number in 1 2; do
  host=$(echo a b | cut -d' ' -f$number)
  ip link add name "fast-$host" type veth peer name ib0 netns "$host"
  ip link set dev "fast-$host" master switch up
  ip -n "$host" address add 10.8.0.$number/24 dev ib0
  ip -n "$host" link set dev ib0 up
done
for choice in COLL_INTERFACE=ib "COLL_INTERFACE= =ib0, mlx" NCCL_SOCKET_IFNAME=^docker,lo,eth GLOO_SOCKET_IFNAME=ib0; do
  expect 0 "listens 10.8.0.2" job "a b" "$(at node-a:29400); export '$choice'"
done
COLL_INTERFACE=^docker,lo expect 0 "listens 10.7.0.2" job "a b" "$(at node-a:29400)"
COLL_INTERFACE="=ib" expect 1 'matches COLL_INTERFACE="=ib"' job "a b" "$(at node-a:29400)"
says "ib0 \(10.8.0.[12]\)"
COLL_INTERFACE=lo expect 1 "only loopback matches" job "a b" "$(at node-a:29400)"
ip link delete dev fast-a
ip link delete dev fast-b

# A second rank 0, on another host.
for root in 10.7.0.1 node-a; do
  expect 1 "" job "a a b b" "$(at $root:29400); COLL_RANK=\$((r % 2)); ((r < 2)) || sleep 0.3"
  count 4 "two processes claim rank 0: \(host node-a, pid [0-9]+\) and \(host node-b"
done

expect 0 "0 failed" job "a a b c" "$(at node-a:29400)" "$bin/coll-bench" --doctor
count 5 " tcp .* node-. node-."
count 1 " shm .* node-a node-a"
if available tc qdisc add dev to-c root tbf rate 100mbit burst 32k latency 50ms; then
  expect 0 "0 failed" job "a a a b b b c" "$(at node-a:29400)" "$bin/coll-bench" --doctor
  count 6 "node-c  <-- SLOW"
  tc qdisc delete dev to-c root
fi

# b and c reach rank 0, but not each other: their packets vanish, or are refused.
ip -n b neighbour replace 10.7.0.3 lladdr 02:00:00:00:00:99 dev eth0 nud permanent
cut_off="ranks 1-2: "
both="address 10.7.0.2.*address 10.7.0.3|address 10.7.0.3.*address 10.7.0.2"
for limit in COLL_TIMEOUT COLL_CONNECT_TIMEOUT; do
  expect 1 "" job "a b c" "$(at node-a:29400); export $limit=1500ms COLL_LOG=error"
  count 3 "$cut_off"
  count 3 "$both"
done
COLL_CONNECT_TIMEOUT=1500ms expect 1 "1 failed" job "a b c" "$(at node-a:29400)" "$bin/coll-bench" --doctor
says "node-b node-c  <-- FAILED"
ip -n b neighbour delete 10.7.0.3 dev eth0
ip -n b route add prohibit 10.7.0.3
expect 1 "$cut_off" job "a b c" "$(at node-a:29400)"
says "$both"
ip -n b route delete 10.7.0.3

# A host is cut off for a moment, and then for good: only the majority goes on, with or without rank 0.
cut() {
  eventually grep -q running "$scratch/output"
  ip link set dev "to-$1" nomaster
  sleep 0.5
  ip link set dev "to-$1" master switch
  sleep 1.5
  if grep lost "$scratch/output"; then fail "a short cut did harm"; fi
  ip link set dev "to-$1" nomaster
}
while read -r host majority minority hosts; do
  : >"$scratch/output"
  cut "$host" &
  cutter=$!
  COLL_SILENCE_TIMEOUT=1500ms expect 1 "" job "$hosts" "$(at node-a:29400)" "$bin/rank" survive
  wait $cutter
  ip link set dev "to-$host" master switch
  count 3 "lost ranks ${minority//,/, }$"
  count 2 "lost ranks ${majority//,/, }$"
  count 3 "3 ranks go on"
  count 2 "shrink needs a majority"
done <<<'a 2-4 0-1 a a b b c
b 0,2,4 1,3 a b a b c'

# Two hosts lose each other while the job runs, but both still reach rank 0.
: >"$scratch/output"
(eventually grep -q running "$scratch/output" &&
  ip -n b neighbour replace 10.7.0.3 lladdr 02:00:00:00:00:99 dev eth0 nud permanent) &
COLL_SILENCE_TIMEOUT=1s expect 1 "" job "a b c" "$(at node-a:29400)" "$bin/rank" survive
count 3 "lost ranks 1-2$"
ip -n b neighbour delete 10.7.0.3 dev eth0

# A link that passes only small packets.
for host in a b; do ip -n $host link set dev eth0 gso_max_segs 1; done
ip link set dev to-b mtu 1280
COLL_CONNECT_TIMEOUT=1500ms expect 1 "ranks 0-1: " job "a b" "$(at node-a:29400)"
count 2 "small packets pass but large ones do not"
says "address 10.7.0.1.*address 10.7.0.2|address 10.7.0.2.*address 10.7.0.1"
COLL_CONNECT_TIMEOUT=3 expect 1 "" job "$(printf 'a %.0s' {1..19})b" "$(at node-a:29400)"
says "rank 19 at 10.7.0.2 is stopped, or large packets from rank 0 at 10.7.0.1"
count 20 "check the MTU"
count 0 died
ip link set dev to-b mtu 1500

# IPv6 off on one host, and then on two; and then IPv6 alone, on loopback too.
"$on" b sh -c 'echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6'
expect 0 "listens 10.7.0.3" job "a c b" "$(at node-a:29400); ((r != 1)) || COLL_ROOT='[fd07::1]:29400'"
expect 0 "on 2 hosts" job "a b" "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; $(at node-a:29400)"
ip -n c -4 address flush dev eth0
ip -n c -4 address flush dev lo
"$on" a sh -c 'echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6'
ip -n a address add fd07::1/64 dev eth0 nodad
expect 0 "on 2 hosts" job "a c c" "$(at both:29400); ((r > 0)) || COLL_ROOT=node-a:29400"
COLL_TRANSPORT=tcp expect 0 "on 2 hosts" job "c c" "$(at '[::1]:29400')"

# No network at all.
ip -n c link set dev lo down
expect 0 "on 1 hosts" job "c c" "$slurm SLURM_STEP_NUM_NODES=1"
