# Draws speed.svg from the table "closest", which bench/versus/run writes.
set terminal svg size 720, 380 font "sans-serif,13" background "white"
set output "speed.svg"
set title "All-reduce of floats on 2 processes: time as a multiple of coll's (lower is faster)"
set logscale x 2
set logscale y 2
set xrange [5:1e8]
set yrange [0.5:8]
set xtics ("8 B" 8, "1 KiB" 1024, "16 KiB" 16384, "256 KiB" 262144, "4 MiB" 4194304, "64 MiB" 67108864)
set format y "%gx"
set grid ytics linecolor "#cccccc"
set border 3
set tics nomirror
set key top left Left reverse
rows(suite) = "< grep '^" . suite . " ' closest"
plot rows("shm") using 4:7 with linespoints linewidth 2 pointtype 7 linecolor "#d55e00" dashtype 2 title "the best MPI, on an input that never changes", \
     rows("usual") using 4:7 with linespoints linewidth 3 pointtype 7 linecolor "#d55e00" title "the best MPI, in place on fresh input", \
     1 with lines linewidth 3 linecolor "#0072b2" title "coll", \
     rows("bare .* usual@bare") using 4:7 with linespoints linewidth 2 pointtype 5 linecolor "#777777" title "a bare loop with no checks"
