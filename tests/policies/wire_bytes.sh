#!/usr/bin/env bash
# usage: wire_bytes.sh BIN_DIRECTORY
# By the interfaces' own counters, no host sends more than it must, however the ranks are placed.
source "$(dirname "$0")/../support/namespaces.sh"
bench=$1/coll-bench size=$((6 << 20))

sent_by() { "$on" "$1" cat /sys/class/net/eth0/statistics/tx_bytes; }

# check "HOST..." COLLECTIVE LEAST: the busiest host sends LEAST thousandths of the size, and
# headers. coll-bench makes the call four times: timed and checked, out of place and in place.
check() {
  local host most=0 sent
  local -A before
  for host in a b c; do before[$host]=$(sent_by $host); done
  expect 0 "Out of bounds values : 0 OK" across "$1" "$bench" -C "$2" -b $size -e $size -n 1 -w 0
  for host in a b c; do
    sent=$((($(sent_by $host) - before[$host]) * 1000 / 4 / size))
    most=$((sent > most ? sent : most))
  done
  ((most >= $3 && most <= $3 * 104 / 100)) || fail "$2 on $1: a host sent $most thousandths, and not $3"
}

for hosts in "a a b b" "a b b b"; do
  check "$hosts" all_reduce 1000
  check "$hosts" broadcast 1000
done
check "a a b b" all_gather 500
check "a a b b" reduce_scatter 500
for hosts in "a b c a b c" "a a a b b c"; do
  check "$hosts" all_reduce 1333
  check "$hosts" broadcast 1000
  check "$hosts" reduce 1000
done
check "a b c a b c" all_gather 666
check "a b c a b c" reduce_scatter 666

# The tuner measures the network, and its table then opens.
expect 0 "# network" across "a a b b" "$bench" --tune "$scratch/table.json" -C all_reduce -b 1M -e 1M
grep -q 'multilane<direct, circulant>' "$scratch/output" || fail "the lanes were not raced"
! grep -q '"network": {"latency":"5000ns"' "$scratch/table.json" || fail "the network was not fitted"
COLL_TUNING=$scratch/table.json expect 0 "0 OK" across "a a b b" "$bench" -b 1M -e 1M -n 1
