#!/usr/bin/env bash
# usage: coll-run.sh BIN_DIRECTORY
# shellcheck disable=SC2016 # The ranks expand these variables.
source "$(dirname "$0")/../support/common.sh"
run=$1/coll-run

expect 0 "usage:" "$run" --help
expect 2 "with -n" "$run" true
expect 2 '-n is "two"' "$run" -n two true
expect 2 "name the program" "$run" -n 2
expect 2 "unknown option --bogus" "$run" --bogus -n 2 true
expect 127 'cannot run "no such program"' "$run" -n 2 "no such program"

# Arguments reach the program as they are, and only rank 0 reads the input.
expect 0 '-n|a b|$(x);|' "$run" -n 1 printf '%s|' -n 'a b' '$(x);'
[[ $(echo hi | "$run" -n 2 -p cat) == "[0] hi" ]] || fail "standard input"

# Lines stay whole and on their own stream, with or without a last newline.
"$run" -n 3 --prefix sh -c 'printf "$COLL_RANK of "; sleep 0.1; printf $COLL_SIZE; echo e >&2' \
  2>"$scratch/err" | sort >"$scratch/out"
[[ $(<"$scratch/out") == $'[0] 0 of 3\n[1] 1 of 3\n[2] 2 of 3' ]] || fail "prefixed output"
[[ $(sort "$scratch/err") == $'[0] e\n[1] e\n[2] e' ]] || fail "prefixed errors"
[[ $("$run" -n 2 -p seq 50000 | wc -l) == 100000 ]] || fail "lost lines"

tokens=$(for _ in 1 2; do "$run" -n 2 printenv COLL_TOKEN; done | sort | uniq -c | awk '{print $1}')
[[ $tokens == $'2\n2' ]] || fail "each job needs one token of its own"

if is_posix_build; then
  expect 0 "--pin has no effect" "$run" -n 2 --pin true
else
  cores=$("$run" -n 2 --pin awk '/Cpus_allowed_list/ {print $2}' /proc/self/status | sort -u)
  [[ $cores != *[-,]* && $(wc -l <<<"$cores") == $(($(nproc) < 2 ? 1 : 2)) ]] || fail "pinned to $cores"
fi

# Each of these ranks starts a grandchild that ignores signals, and records both process ids.
ranks='(trap "" INT TERM; exec setsid sleep 100) & echo $$ $! >"$0/pids.$COLL_RANK"; eval "$1"; wait'
# Only Linux can find a process that has left its rank's process group.
if is_posix_build; then ranks=${ranks/setsid /}; fi
started() { [[ -s $scratch/pids.0 && -s $scratch/pids.1 ]]; }
all_gone() {
  local pid
  for pid in $(<"$scratch/pids.0") $(<"$scratch/pids.1"); do
    [[ ! -e /proc/$pid ]] || return 1
  done
  rm "$scratch"/pids.*
}

expect 0 "" "$run" -n 2 sh -c "$ranks" "$scratch" 'exit 0'
all_gone || fail "orphans after success"
expect 7 "rank 1" "$run" -n 2 sh -c "$ranks" "$scratch" '[ $COLL_RANK = 0 ] || exit 7; trap "" TERM'
all_gone || fail "orphans after a failure"
expect 137 "signal 9" "$run" -n 2 sh -c '[ $COLL_RANK = 0 ] || kill -9 $$; sleep 1; exit 3'

expect 143 "signal 15" timeout 20 "$run" -n 1 --keep-going sh -c 'sleep 100 & kill $$'

for signal in INT:130 TERM:143 KILL:137; do
  "$run" -n 2 sh -c "$ranks" "$scratch" 'trap "echo >$0/told.$COLL_RANK; exit 0" INT TERM' &
  launcher=$!
  eventually started
  sleep 0.2
  kill -"${signal%:*}" $launcher
  expect "${signal#*:}" "" wait $launcher
  eventually all_gone
  [[ $signal == KILL:* ]] || rm "$scratch/told.0" "$scratch/told.1" || fail "$signal not passed on"
done

# SIGKILL for the whole group, as from `timeout -s KILL`, leaves no rank behind either.
setsid "$run" -n 2 sh -c 'echo $$ $$ >"$0/pids.$COLL_RANK"; exec sleep 100' "$scratch" &
launcher=$!
eventually started
kill -KILL -- -$launcher
expect 137 "" wait $launcher
eventually all_gone

# A signal that coll-run was started ignoring is ignored by the ranks too, and none is blocked.
signals_of() { (trap "" PIPE USR1 && exec "$@" grep -E '^Sig(Blk|Ign)' /proc/self/status); }
[[ $(signals_of "$run" -n 1) == "$(signals_of env --default-signal=INT,CHLD)" ]] || fail "the ranks' signals"

# Ranks that are told to end get the time that they need, though another has died of the signal.
saving='[ $COLL_RANK = 1 ] || trap "sleep $1; echo saved; exit" TERM; echo $$ $$ >"$0/pids.$COLL_RANK"; sleep 100 & wait'
# signal_job SECONDS COMMAND [OPTION...]: the command gets coll-run's process id.
signal_job() {
  setsid "$run" -n 2 -p "${@:3}" sh -c "$saving" "$scratch" "$1" >"$scratch/out" &
  launcher=$!
  eventually started
  $2 $launcher
  expect 143 "" wait $launcher
  all_gone || fail "orphans after $2"
}
as_timeout_does() { kill "$1" && kill -- -"$1"; }
twice() { kill "$1" && sleep 0.3 && kill "$1"; }
signal_job 4.5 kill
[[ $(<"$scratch/out") == "[0] saved" ]] || fail "no time to save"
signal_job 0.5 as_timeout_does
[[ $(<"$scratch/out") == *"[0] saved" ]] || fail "one request counted as two"
stopped() { kill -STOP "$(cut -d ' ' -f 1 "$scratch/pids.0")" && kill "$1"; }
signal_job 0 stopped
[[ $(<"$scratch/out") == "[0] saved" ]] || fail "a stopped rank was left so"
signal_job 0.5 kill sh -c '"$@"; echo unreached' wrapper
[[ $(<"$scratch/out") == "[0] saved" ]] || fail "no time to save behind a script"
signal_job 100 twice
signal_job 100 kill --grace 200ms
expect 2 '--grace is "soon"' "$run" --grace soon -n 1 true

# The ranks stop and go on with coll-run.
is_in_state() { [[ $(cut -d ' ' -f 3 "/proc/$1/stat") == "$2" ]]; }
set -m
"$run" -n 2 sh -c "$saving" "$scratch" 0 >/dev/null &
launcher=$!
set +m
eventually started
read -r rank _ <"$scratch/pids.1"
for step in TSTP:T CONT:S; do
  kill -"${step%:*}" $launcher
  for pid in $launcher "$rank"; do eventually is_in_state "$pid" "${step#*:}"; done
done
kill $launcher
eventually all_gone

# At a terminal the ranks write to one too, and a prompt shows before its line has ended.
prompt='[ -t 1 ] && printf "name? " && read -r name && printf "\r1%%\r$name\n"'
: >"$scratch/screen"
answer() { eventually grep -q "name?" "$scratch/screen" && echo Ada; }
answer |
  script --quiet --return --echo never --command "$(printf '%q ' "$run" -n 1 -p sh -c "$prompt")" /dev/null >"$scratch/screen"
[[ $(<"$scratch/screen") == $'[0] name? \r[0] 1%\r[0] Ada\r' ]] || fail "at a terminal: $(cat -v "$scratch/screen")"
[[ $("$run" -n 1 -p head -c 200000 /dev/zero | wc -c) == 200005 ]] || fail "a long line was cut"

# Ctrl-C reaches each rank once, and the program that a rank's script is waiting for.
counting='trap "echo >>$0/keys.$COLL_RANK" INT; echo $$ $$ >"$0/pids.$COLL_RANK"; sleep 100; sleep 1'
press() { eventually started && sleep 0.3 && printf '\003' && eventually all_gone; }
typed_at() { press | timeout 30 script --quiet --return --command "exec $(printf '%q ' "$@")" /dev/null; }
expect 130 "" typed_at "$run" -n 2 sh -c "$counting" "$scratch"
[[ $(wc -l <"$scratch/keys.0") == 1 && $(wc -l <"$scratch/keys.1") == 1 ]] || fail "Ctrl-C"

to_full_disk() { "$@" >/dev/full; }
expect 1 "output was lost: No space" to_full_disk "$run" -n 1 -p echo hi

# A reader that has stalled does not keep the job from being ended.
mkfifo "$scratch/stalled"
exec 3<>"$scratch/stalled"
# Only /proc shows that an orphan ignores the signal, and is not to be waited for.
if is_posix_build; then ranks=${ranks/INT TERM/INT}; fi
"$run" -n 2 --prefix sh -c "$ranks" "$scratch" 'exec yes' >&3 &
launcher=$!
eventually started
sleep 0.2
kill $launcher
eventually all_gone
expect 143 "" wait $launcher
