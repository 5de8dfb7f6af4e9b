#!/usr/bin/env python3
"""Runs Intel's IMB-MPI1 with and without libcoll-mpi.so in turn, and prints how many times as fast
it is with it: at each size the median over the rounds, and then the geometric mean and the worst.

    bench/imb.py libcoll-mpi.so -- mpiexec -n 2 IMB-MPI1 -msglog 3:22 Allreduce Bcast
"""

import argparse
import os
import statistics
import subprocess
from collections import defaultdict


def slowest_times(command: list[str], preload: str) -> dict[tuple[str, int], float]:
    """The t_max of each benchmark and size. A barrier has size 0, which is left out elsewhere."""
    environment = {**os.environ, "LD_PRELOAD": preload}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    times = {}
    name = ""
    for words in map(str.split, output.stdout.splitlines()):
        if words[:2] == ["#", "Benchmarking"]:
            name = words[2]
        elif len(words) == 4 and words[0].isdigit():
            times[name, 0] = float(words[2])
        elif len(words) == 5 and words[0].isdigit() and words[0] != "0":
            times[name, int(words[0])] = float(words[3])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("library", type=os.path.abspath)
    parser.add_argument("command", nargs="+")
    given = parser.parse_args()
    if not os.path.isfile(given.library):
        parser.error(f"there is no {given.library}")

    ratios: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(given.rounds):
        order = ["", given.library][:: 1 if turn % 2 == 0 else -1]
        times = {preload: slowest_times(given.command, preload) for preload in order}
        for (name, size), alone in times[""].items():
            ratios[name][size].append(alone / times[given.library][name, size])
    for name, by_size in ratios.items():
        medians = {size: statistics.median(each) for size, each in by_size.items()}
        worst = min(medians, key=medians.__getitem__)
        print(
            f"{name:21} mean {statistics.geometric_mean(medians.values()):.2f},",
            f"worst {medians[worst]:.2f} at {worst:7} B:",
            *(f"{ratio:.2f}" for ratio in medians.values()),
        )


if __name__ == "__main__":
    main()
