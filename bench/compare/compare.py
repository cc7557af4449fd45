#!/usr/bin/env python3
"""Times Troupe beside Open MPI, Open MPI with UCC, MPICH and Intel MPI on this host.

The libraries take turns, and each one's best round counts. The ratio is the fastest MPI's time over Troupe's.
With --mpi, the ratio is for the program that was built for MPICH, run on Troupe's MPI library.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import contenders
import plot

OPERATIONS = ["all_reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all"]
PATTERNS = ["ping_pong", "halo", "in_flight", "new_sizes"]
SIZES = [64, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]


def measure(
    commands: dict[str, contenders.Command], operation: str, sizes: list[int], rounds: int
) -> dict[int, list[float]]:
    """Returns, for each size, each library's best time in microseconds, in the order of `commands`."""
    times: dict[int, dict[str, list[float]]] = {size: {name: [] for name in commands} for size in sizes}
    for _ in range(rounds):
        for name, command in commands.items():
            arguments = [*command, operation, *map(str, sizes)]
            output = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, timeout=600).stdout
            for size, time in zip(sizes, output.split(), strict=True):
                times[size][name].append(float(time))
    return {size: [min(each) for each in row.values()] for size, row in times.items()}


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def figure(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.1f}" if time >= 10 else f"{time:.2f}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Troupe is installed")
    parser.add_argument(
        "--mode",
        choices=["shm", "window", "tcp", "crowded"],
        default="shm",
        help="window: Troupe's buffers are symmetric memory; tcp: over loopback; crowded: four ranks a core",
    )
    parser.add_argument("--patterns", action="store_true", help="time patterns of calls, up to 1 MiB")
    parser.add_argument("--mpi", action="store_true", help="time Troupe's MPI library beside its own API")
    parser.add_argument("--ops", nargs="+", choices=OPERATIONS + PATTERNS)
    parser.add_argument("--sizes", nargs="+", type=int, metavar="BYTES")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--svg", type=Path, help="also draw the ratios")
    args = parser.parse_args()
    args.ranks = len(os.sched_getaffinity(0)) * (4 if args.mode == "crowded" else 1)
    args.ops = args.ops or (PATTERNS if args.patterns else OPERATIONS)
    has_patterns = not set(args.ops).isdisjoint(PATTERNS)
    args.sizes = args.sizes or [size for size in SIZES if size <= 1 << 20 or not has_patterns]
    if has_patterns and (args.ranks % 2 == 1 or args.mode == "window"):
        parser.error("patterns need an even number of cores, and do not use windows")
    if args.mpi and args.mode == "window":
        parser.error("Troupe's MPI library does not use windows")
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    share = 4 * args.ranks
    if min(args.sizes) < share:
        parser.error(f"each size must be at least {share} bytes, so that {args.ranks} ranks can share it")
    args.sizes = sorted({size // share * share for size in args.sizes})
    return args


def print_means(title: str, ratios: plot.Ratios, worst: Callable[[list[float]], float]) -> None:
    print(f"\n{title}:")
    summaries = {operation: list(row.values()) for operation, row in ratios.items()}
    if len(ratios) > 1:
        summaries["all"] = [ratio for row in ratios.values() for ratio in row.values()]
    for name, values in summaries.items():
        print(f"{name}: geometric mean {statistics.geometric_mean(values):.2f}, worst {worst(values):.2f}")


def main() -> None:
    args = parse_arguments()
    ratios: plot.Ratios = {}
    overheads: plot.Ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        job = (args.mode, args.ranks, Path(scratch))
        peers = contenders.peers(*job)
        commands = {**peers, "Troupe": contenders.troupe(args.prefix.resolve(), *job)}
        columns = [*commands, "Ratio"]
        if args.mpi:
            commands["Troupe's MPI"] = contenders.troupe_mpi(args.prefix.resolve(), *job)
            columns = ["Fastest MPI", "Troupe", "Troupe's MPI", "Over Troupe", "Ratio"]
        print_row("Microseconds", "Size", *columns)
        print_row(*["---"] * (len(columns) + 2))
        for operation in args.ops:
            ratios[operation], overheads[operation] = {}, {}
            for size, times in measure(commands, operation, args.sizes, args.rounds).items():
                fastest = min(times[: len(peers)])
                ratio = ratios[operation][size] = fastest / times[-1]
                cells = [*map(figure, times)]
                if args.mpi:
                    overhead = overheads[operation][size] = times[-1] / times[-2]
                    cells = [figure(fastest), *cells[-2:], f"{overhead:.2f}"]
                first = f"`{operation}`" if size == args.sizes[0] else ""
                print_row(first, plot.size_name(size), *cells, f"{ratio:.2f}")
    print_means("Ratio", ratios, worst=min)
    if args.mpi:
        print_means("The MPI library's time over that of Troupe's own API", overheads, worst=max)
    if args.svg:
        args.svg.write_text(plot.svg(ratios))


if __name__ == "__main__":
    main()
