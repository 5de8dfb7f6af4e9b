# Summarises the benchmark's rows, each with a label before it: ranks, blocks, bytes, and then in
# microseconds plain, registered, in a graph and the copy ceiling; then NCCL's time over coll's.

function size_name(bytes) {
  return bytes >= 2^30 ? bytes / 2^30 " GiB" : bytes >= 2^20 ? bytes / 2^20 " MiB" : bytes >= 2^10 ? bytes / 2^10 " KiB" : bytes " B"
}

function cell(format, value) { return value == "" ? sprintf("%" length(sprintf(format, 0)) "s", "-") : sprintf(format, value) }

# The largest size up to which the first setting is always the faster.
function wins_up_to(first, second, ranks,    bytes, found) {
  found = (first, ranks, 1024) in plain && (second, ranks, 1024) in plain ? "no size" : "(not measured)"
  for (bytes = 1024; (first, ranks, bytes) in plain && (second, ranks, bytes) in plain; bytes *= 4) {
    if (plain[first, ranks, bytes] > plain[second, ranks, bytes]) break
    found = size_name(bytes)
  }
  return found
}

function verdict(name, tried, missed) {
  printf "Target: %-58s %s\n", name, !tried ? "not measured" : missed ? "MISSED in " missed " of " tried : "met in all " tried
}

{ plain[$1, $2, $4] = $5 }
$1 == "default" {
  if (!($4 in listed)) { listed[$4]; order[++sizes] = $4 }
  registered[$2, $4] = $6
  ceiling[$2, $4] = 100 * $8 / $6
  blocks[$2] = $3
  if ($4 == 1024) { short++; slow += $5 > 6 }
  if ($4 >= 2^26) { long++; low += $8 / $6 < 0.85 }
}
$1 == "nccl" { lead[$2, $4] = $9; paired++; behind += $9 < 1 }
$1 == "blocks" && ($4 > best_size[$2] || ($4 == best_size[$2] && $6 < best_time[$2])) {
  best_size[$2] = $4; best_time[$2] = $6; best_blocks[$2] = $3
}

END {
  printf "%8s", ""
  for (ranks = 2; ranks <= 8; ranks *= 2) printf " | %-33s", ranks " ranks, " (ranks in blocks ? blocks[ranks] : "?") " blocks each"
  printf "\n%8s", "size"
  for (ranks = 2; ranks <= 8; ranks *= 2) printf " | %9s %9s %6s %6s", "us", "reg. us", "% copy", "x NCCL"
  print ""
  for (row = 1; row <= sizes; row++) {
    bytes = order[row]
    printf "%8s", size_name(bytes)
    for (ranks = 2; ranks <= 8; ranks *= 2) {
      printf " | %s %s %s %s", cell("%9.1f", plain["default", ranks, bytes]), cell("%9.1f", registered[ranks, bytes]),
        cell("%6.0f", ceiling[ranks, bytes]), cell("%6.2f", lead[ranks, bytes])
    }
    print ""
  }
  for (ranks = 2; ranks <= 8; ranks *= 2) {
    printf "%d ranks: one-shot wins up to %s, lines up to %s; best blocks: %s\n", ranks,
      wins_up_to("one-shot", "two-shot", ranks), wins_up_to("lines", "no-lines", ranks),
      ranks in best_blocks ? best_blocks[ranks] " at " size_name(best_size[ranks]) : "(not measured)"
  }
  verdict("6 us at 1 KiB", short, slow)
  verdict("85% of the copy ceiling from 64 MiB, in registered buffers", long, low)
  verdict("ahead of NCCL", paired, behind)
}
