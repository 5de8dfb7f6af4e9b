#!/usr/bin/env bash
# usage: coll-bench.sh BIN_DIRECTORY
# shellcheck disable=SC2016 # These are awk's fields.
source "$(dirname "$0")/../support/common.sh"
bench=$1/coll-bench
job=("$1/coll-run" -n 3 "$bench" -n 1 -w 0)
rows() { grep -v '^#' "$scratch/output" | awk "$1"; }

expect 0 "Out of bounds values : 0 OK" "${job[@]}" -b 1K -e "0.25 MiB" -f 16 -d all -o all -A all
# 3 sizes, 16 algorithms, and 10 types by 5 operators less avg on the 6 integer types.
[[ $(rows 'NF == 13 && $9 == "0" && $13 == "0"' | wc -l) == $((3 * 16 * 44)) ]] || fail "rows"

expect 0 "Out of bounds values : 0 OK" "${job[@]}" -b 100 -e 300K -f 3000 -C all -A all -d int8,half -o sum,min,avg
[[ $(grep -c out-of-place "$scratch/output") == 17 ]] || fail "a table for each collective"
expect 0 "all_gather_v" "${job[@]}" -b 100 -e 100 -C all_gather_v
[[ $(rows '{print $1, $2, $4, $9}') == "96 24 none 0" ]] || fail "blocks of 4, 8 and 12"
expect 2 "no such case" "$bench" -C gather -A ring
expect 1 "ranks disagree" "$1/coll-run" -n 2 sh -c '"$0" -A "$(test "$COLL_RANK" = 0 && echo ring || echo tree)"' "$bench"

expect 0 "transport tcp" "${job[@]}" -T TCP -b 0 -e 16 -i 8 -c 0 -d float16 -A ring
[[ $(rows '{printf "%s %s %s %s %s;", $1, $2, $3, $5, $9}') == \
  "0 0 half ring N/A;8 4 half ring N/A;16 8 half ring N/A;" ]] || fail "columns"

# As in nccl-tests, a factor above 1 wins over an increment, which is 1M unless it is given.
for case in "-i 1024 -f 2:1024 2048 4096" "-f 2 -i 1024:1024 2048 4096" "-f 1 -i 2K:1024 3072" \
  "-i 2K -g 1 -t 1:1024 3072" "-f 1 -e 2M:1024 1049600"; do
  read -ra flags <<<"${case%:*}"
  expect 0 "" "$bench" -b 1K -e 4K "${flags[@]}"
  [[ $(rows '{print $1}' | xargs) == "${case#*:}" ]] || fail "the sizes of $case"
done

json=$scratch/'results "quoted".json'
expect 0 "busbw" "${job[@]}" -b 1M -e 1M --json "$json"
cat >"$scratch/read.cmake" <<'CMAKE'
file(READ "${file}" text)
string(JSON ranks GET "${text}" ranks)
string(JSON transport GET "${text}" transport)
string(JSON bytes GET "${text}" results 0 bytes)
string(JSON wrong GET "${text}" results 0 in_place wrong)
string(JSON algbw GET "${text}" results 0 in_place algbw_gb_s)
string(JSON busbw GET "${text}" results 0 in_place busbw_gb_s)
message("${ranks} ${transport} ${bytes} ${wrong} ${algbw} ${busbw}")
CMAKE
expect 0 "3 shm 1048576 0 " cmake -Dfile="$json" -P "$scratch/read.cmake"
[[ $(rows '{printf "%.3f", $6 / $5}') == 1.333 ]] || fail "busbw is not 2(n-1)/n of algbw"
"$bench" -b 8 -e 8 -J - >"$json"
expect 0 "1 none 8 0 " cmake -Dfile="$json" -P "$scratch/read.cmake"

table=$scratch/'my table.json'
tune=("$1/coll-run" -n 3 "$bench" -b 8 -e 64K -f 90 --tune "$table")
expect 0 "11 of 11" "${tune[@]}"
COLL_TUNING=$table expect 0 "Out of bounds values : 0 OK" "${job[@]}" -b 100 -e 300K -f 3000 -C all
echo "// edited" >>"$table"
expect 0 "1 of 1," "${tune[@]}" -C broadcast
grep -q edited "$table.old" || fail "the table that was there is lost"
expect 1 "cannot write" "$1/coll-run" -n 2 "$bench" --tune "$scratch/no/such/folder"
expect 2 "2 ranks or more" "$bench" --tune "$table"

expect 0 "# cache" "${tune[@]}" --model-only --topology numa=2
[[ $(<"$table") == *'"rules": ['$'\n'*']'* && $(<"$table") != *collective* ]] || fail "--model-only wrote rules"
expect 0 "multilane<direct,ring>" "${job[@]}" -C broadcast -b 8 -e 8 -A "tree, Multilane<direct,  ring>"

explains() { expect 0 "$1" "$bench" -b "$2" -e "$2" --explain "${@:3}"; }
explains "all_reduce of 1048576 B: multilane<direct, circulant>, because it has the lowest time" 1M 13x6
explains "# 28 ranks on 4 hosts" 8 " 3 X 8 + 1x4" --round-robin
explains "circulant cannot keep the rank order" 8 48x1 --ordered
explains "it alone rounds narrow floats once" 8 1x64 -d half
explains "all_reduce of 1024 B: numa" 1K 1x64 --topology numa=32,cache=8
explains "broadcast of 1048576 B: multilane<direct, two_trees>" 1M 1024x8 -C broadcast
explains "all_reduce of 1048576 B: circulant" 1M 48x1
explains "all_reduce of 1048576 B: direct" 1M 48x1 --latency 1ms
explains '"shared_bandwidth":"50MB/s"' 8 2x2 --bandwidth 400Mbit/s
echo '{"version": 1, "rules": [{"collective": "all_reduce", "hosts": 2, "algorithm": "ring"}]}' >"$table"
COLL_TUNING=$table explains "ring, because a rule of the tuning table names it" 8 2x4
COLL_TOPOLOGY=numa=32,cache=8 explains "all_reduce of 1024 B: numa" 1K 1x64
COLL_TOPOLOGY=junk expect 2 'COLL_TOPOLOGY is "junk"' "$bench" --explain 1x64
expect 2 "takes no -A" "$bench" --explain 1x64 -A ring
expect 2 "such as 64x8" "$bench" --explain 64
expect 2 "at most 1048576 ranks" "$bench" --explain 2000000000x2000000000
expect 2 "bytes or bits" "$bench" --explain 2x2 --bandwidth 100gb/s
expect 2 "need --explain" "$bench" --latency 2us

# A user's program has all that for its own algorithm.
own=("$1/coll-run" -n 4 "$1/race_a_policy" -n 1 -w 0 -b 64K -e 64K)
expect 0 "Out of bounds values : 0 OK" "${own[@]}" -A torus,automatic
[[ $(rows '{print $5}' | xargs) == "torus automatic" ]] || fail "the rows of the torus"
expect 0 " torus " "${own[@]}" -C all_reduce --tune "$table"
COLL_TUNING=$table expect 0 "0 OK" "${job[@]}" -b 64K -e 64K
# This one does nothing, and so wins. Calls that do not list it get a rule of their own.
expect 0 "Wrote" "$1/coll-run" -n 3 "$1/idle_racer" -C all_reduce -b 64K -e 64K --tune "$table"
COLL_TUNING=$table expect 0 'B: idle "racer", because a rule' "$1/idle_racer" --explain 1x3 -b 64K -e 64K
COLL_TUNING=$table explains "because a rule" 64K 1x3
expect 0 "  torus " "$1/race_a_policy" --explain 36x1

expect 0 "usage:" "$bench" -h
expect 2 '-b is "8X"' "$bench" -b 8X
expect 2 "is more than -e" "$bench" -b 1M -e 1K
expect 2 '-f is "0"' "$bench" -f 0
expect 2 '-i is "0"' "$bench" -f 1 -i 0
expect 2 '-g is "8", but must be 1' "$bench" -g 8
expect 2 '-n is "-3"' "$bench" -n -3
expect 2 "bfloat16" "$bench" -d quad
expect 2 "floating-point" "$bench" -d int32 -o avg
expect 2 "auto, shm, tcp or ucx" "$bench" -T ib
expect 1 "cannot write" "${job[@]}" --json "$scratch/no/such/folder"
