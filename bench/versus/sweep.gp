# Draws sweep.svg from the table "closest", which bench/versus/run writes: one panel for each call and transport.
panels = system("awk '/^sweep/ { sub(/@.*/, \"\", $3) } /^sweep/ && !seen[$1, $3]++ { print $1 \":\" $3 }' closest")
count = words(panels)
columns = count > 1 ? 2 : 1
lines = (count + columns - 1) / columns
set terminal svg size 480 * columns, 260 * lines + 30 font "sans-serif,13" background "white"
set output "sweep.svg"
set multiplot layout lines, columns title "Time as a multiple of coll's: the best MPI (blue), a bare loop (orange)"
set logscale xy 2
set xrange [5:4e8]
set yrange [0.25:8]
set xtics ("8 B" 8, "1 KiB" 1024, "32 KiB" 32768, "1 MiB" 1048576, "32 MiB" 33554432)
set format y "%gx"
set grid ytics linecolor "#cccccc"
set border 3
set tics nomirror
unset key
do for [panel in panels] {
  colon = strstrt(panel, ":")
  name = panel[colon + 1:]
  set title (name eq "usual" ? "all_reduce in place on fresh input" : name) . (colon > 6 ? ", TCP" : ", shared memory") noenhanced
  # The echo adds a point outside the range, since a panel may have no bare loop.
  plot 1 linecolor "#777777", "< awk '$1 \":\" $3 == \"" . panel . "\"' closest" using 4:7 with linespoints pointtype 7 pointsize 0.4 linecolor "#0072b2", \
    "< echo 0 0 0 1 0 0 1; awk 'index($1 \":\" $3, \"" . panel . "@\") == 1' closest" using 4:7 with points pointtype 7 pointsize 0.4 linecolor "#d55e00"
}
unset multiplot
