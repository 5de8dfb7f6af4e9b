#!/usr/bin/env bash
# usage: hosts.sh BIN_DIRECTORY
# Programs that are linked with coll::ucx, between hosts that have no RDMA device.
source "$(dirname "$0")/../support/namespaces.sh"
bin=$1
says() { grep -Eq "$1" "$scratch/output" || fail "no \"$1\" in: $(<"$scratch/output")"; }
lacks() { ! grep -Eq "$1" "$scratch/output" || fail "\"$1\" is in: $(<"$scratch/output")"; }
[[ ! -d /sys/class/infiniband ]] || mount -t tmpfs tmpfs /sys/class/infiniband

expect 0 "ranks 0-3 will use TCP in place of RDMA: the host has no RDMA device" across "a a b b" "$bin/rank-ucx"
says "is right, on 2 hosts"
expect 0 "is right, on 1 hosts" across "a a" "$bin/rank-ucx"
lacks "coll: warning"
COLL_TRANSPORT=" UCX" expect 1 "bootstrap of ranks 0-1" across "a b" "$bin/rank-ucx"
says "asked for, but ranks 0-1 cannot use it: the host has no RDMA device"

# From here on, UCX's own TCP stands in for RDMA.
export UCX_TLS=tcp UCX_NET_DEVICES=eth0
await_carriers
for transport in auto ucx; do
  COLL_TRANSPORT=$transport COLL_LOG=info expect 0 "is right, on 3 hosts" across "a a b b c" "$bin/rank-ucx"
  says "ranks 2-3: shm with one another"
  says "ranks 0-4: ucx by tcp/eth0"
  lacks "coll: warning"
done
expect 0 "transport shm+ucx" across "a b a b c" "$bin/coll-bench-ucx" -C all -b 8 -e 8M -f 32 -n 1 -w 0
expect 0 "0 failed" across "a a b" "$bin/coll-bench-ucx" --doctor
says "0 +1 +shm "
says "0 +2 +ucx .* node-a node-b, by tcp/eth0"

# More ranks than are proved pair by pair at start-up.
expect 0 "66 ranks" across "$(printf 'a b c %.0s' {1..22})" "$bin/rank-ucx" quick
lacks "coll: warning"

# on_c VARIABLE=VALUE COMMAND...: only host c has that setting.
# shellcheck disable=SC2016 # Each rank's shell expands these.
on_c() { across "a b c" sh -c '[ "$(hostname)" != node-c ] || export "$0"; exec "$@"' "$@"; }

expect 0 "rank 2 will use TCP in place of RDMA: UCX could not start" on_c UCX_NET_DEVICES=none0 "$bin/coll-bench-ucx" --doctor
says "0 +1 +ucx "
says "0 +2 +tcp "

# A device that opens, but that the other hosts do not reach.
ip -n c link add name apart type bridge
ip -n c address add 10.9.0.3/24 dev apart
ip -n c link set dev apart up
ip link add name far type veth peer name near netns c
ip -n c link set dev near master apart up
ip link set dev far up
eventually is_up c apart
# Host c still reaches them. If it connects first, UCX uses that connection both ways, and the pair
# is found out only when its link opens.
expect 0 "the pair of ranks 0 and 2" on_c UCX_NET_DEVICES=apart "$bin/coll-bench-ucx" --doctor
says "the pair of ranks (0 and 2, and 1 more,|1 and 2) will use TCP"
says "0 +1 +ucx "
says "0 +2 +tcp "
says "1 +2 +tcp "

# If it does not reach them either, start-up finds both pairs.
ports=20000-20099
ip -n c rule add dport $ports unreachable
UCX_TCP_PORT_RANGE=$ports expect 0 "the pair of ranks 0 and 2, and 1 more, will use TCP" \
  on_c UCX_NET_DEVICES=apart "$bin/coll-bench-ucx" --doctor
says "0 +1 +ucx "
says "1 +2 +tcp "
ip -n c rule delete dport $ports unreachable

# A link that is cut while the sockets beside it live.
for host in a b; do
  ip link add name "second-$host" type veth peer name eth1 netns $host
  ip link set dev "second-$host" master switch up
  ip -n $host link set dev eth1 up
done
ip -n a address add 10.8.0.1/24 dev eth1
ip -n b address add 10.8.0.2/24 dev eth1
for host in a b; do
  ip netns exec $host sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore'
  eventually is_up $host eth1
done
UCX_NET_DEVICES=eth1 COLL_SILENCE_TIMEOUT=2 across "a b" "$bin/coll-bench-ucx" -b 1M -e 1M -n 1000000 \
  >"$scratch/output" 2>&1 &
job=$!
has_moved() { (($(ip netns exec a cat /sys/class/net/eth1/statistics/tx_bytes) > 10000000)); }
eventually has_moved
ip link set dev second-b nomaster
! wait $job || fail "the job did not notice the cut"
says "peer_lost|link"
lacks "timeout"
