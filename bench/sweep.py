#!/usr/bin/env python3
"""Finds sizes that are slower than larger ones (`cliffs`), or compares 16-bit sums with fp32 (`halves`).

It runs `troupe bench`, which must be on the PATH. Each figure is the best of several rounds.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable

KIB = 1024
# Each range has a first size, a last size, and the number of timed calls.
RANGES = [(4, 64 * KIB, 400), (64 * KIB, KIB * KIB, 60), (KIB * KIB, 32 * KIB * KIB, 10)]
# The factors between one size and the next. 1.37 gives odd sizes, which are not aligned to anything.
FACTORS = [2, 1.37]

Times = dict[int, float]


def bench(operation: str, ranks: int, flags: Iterable[object]) -> Times:
    command = ["troupe", "bench", operation, "-p", str(ranks), "--json", *map(str, flags)]
    run = subprocess.run(command, stdout=subprocess.PIPE)
    if run.returncode != 0:
        sys.exit(run.returncode)  # troupe has already printed the error.
    return {row["bytes"]: row["time_us"] for row in json.loads(run.stdout)["results"]}


def sweep(best: Times, operation: str, ranks: int, factor: float, datatype: str = "fp32") -> None:
    for first, last, calls in RANGES:
        flags = ["-b", first, "-e", last, "-f", factor, "-n", calls, "-w", calls // 4, "-d", datatype]
        for size, time in bench(operation, ranks, flags).items():
            best[size] = min(time, best.get(size, time))


def steepest_cliff(times: Times) -> tuple[float, int, int]:
    """Returns the largest ratio of a size's time to that of a larger size, and the two sizes."""
    return max(
        (times[small] / times[large], small, large) for small in times for large in times if small < large
    )


def report_cliffs(operation: str, ranks: int, rounds: int) -> None:
    times: Times = {}
    for _ in range(rounds):
        for factor in FACTORS:
            sweep(times, operation, ranks, factor)
    ratio, small, large = steepest_cliff(times)
    print(
        f"{operation} on {ranks} ranks, {len(times)} sizes: at worst {small} bytes take {ratio:.2f} "
        f"times as long as {large} ({times[small]:.2f} and {times[large]:.2f} us)",
        flush=True,
    )


def report_halves(ranks: int, rounds: int) -> None:
    times: dict[str, Times] = {"fp32": {}, "bf16": {}, "fp16": {}}
    for _ in range(rounds):
        for datatype, best in times.items():
            sweep(best, "all_reduce", ranks, 4, datatype)
    for datatype in ("bf16", "fp16"):
        ratio, size = max((time / times["fp32"][size], size) for size, time in times[datatype].items())
        print(f"{datatype} on {ranks} ranks: at worst {ratio:.2f} times fp32, at {size} bytes", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cliffs", "halves"])
    parser.add_argument("--ops", nargs="+", default=["all_reduce"], help="for cliffs")
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 3, 5])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not shutil.which("troupe"):
        parser.error("troupe is not on the PATH")
    for ranks in args.ranks:
        if args.what == "halves":
            report_halves(ranks, args.rounds)
        else:
            for operation in args.ops:
                report_cliffs(operation, ranks, args.rounds)


if __name__ == "__main__":
    main()
