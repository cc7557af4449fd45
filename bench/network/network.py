#!/usr/bin/env python3
"""Times Troupe between hosts, beside plain TCP and Gloo, and prints the tables of docs/performance.md.

The hosts are network namespaces that hosts.sh makes, which needs access to /dev/net/tun. Run this with a
Python that has troupe, NumPy and, for Gloo, PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TROUPE = [sys.executable, "-m", "troupe"]
GIGABIT = 1000


@dataclass
class Bench:
    """Starts jobs on simulated hosts."""

    switch: Path
    libraries: list[str]

    def run(self, hosts: str, command: list[str], **settings: str) -> Any:
        """Runs the command under hosts.sh with the flags `hosts`, and returns the JSON that it prints."""
        launcher = [str(HERE / "hosts.sh"), "--switch", str(self.switch), "--time-limit", "900"]
        environment = {**os.environ, "TROUPE_TUNING": "off", **settings}
        job = subprocess.run([*launcher, *hosts.split(), *command], env=environment, stdout=subprocess.PIPE)
        if job.returncode != 0:
            raise SystemExit(f"network.py: `{' '.join(command)}` failed with status {job.returncode}")
        return json.loads(job.stdout)

    def seconds(self, hosts: str, library: str, measurements: str, **settings: str) -> dict[str, float]:
        """Returns the time of each of the measurements, which measure.py describes."""
        command = [sys.executable, "-B", str(HERE / "measure.py"), library, *measurements.split()]
        return dict(self.run(hosts, command, **settings))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


BULK = "tcp_both_ways all_reduce tcp_one_way send"


def shares_of_tcp(seconds: dict[str, float]) -> list[str]:
    shares = seconds["tcp_both_ways"] / seconds["all_reduce"], seconds["tcp_one_way"] / seconds["send"]
    return [f"{share:.2f}" for share in shares]


def one_link(bench: Bench, delay: float) -> None:
    small = ["small_all_reduces", "small_sends", "behind_large"]
    for library in bench.libraries:
        hosts = f"--round-trip {delay:f} --link {GIGABIT}"
        seconds = bench.seconds(hosts, library, f"round_trip {BULK} {' '.join(small)}")
        round_trips = [f"{seconds[name] / seconds['round_trip']:.1f}" for name in small]
        print_row(f"{delay:g} ms", library.title(), *shares_of_tcp(seconds), *round_trips)


def two_links(bench: Bench, delay: float) -> None:
    seconds = bench.seconds(f"--round-trip {delay:f} --link 400 --link 400", "troupe", BULK)
    print_row(f"{delay:g} ms", *shares_of_tcp(seconds))


def gateway(bench: Bench, delay: float) -> None:
    hosts = f"--round-trip {delay:f} --link {GIGABIT}"
    seconds = bench.seconds(hosts, "troupe", "tcp_one_way gateway_64K gateway_1M")
    shares = [seconds["tcp_one_way"] / seconds[name] for name in ("gateway_64K", "gateway_1M")]
    print_row(f"{delay:g} ms", *(f"{share:.2f}" for share in shares))


def four_hosts(bench: Bench, delay: float) -> None:
    for library in bench.libraries:
        hosts = f"--hosts 4 --round-trip {delay:f} --link {GIGABIT}"
        seconds = bench.seconds(hosts, library, "floats_64 floats_16M")
        print_row(f"{delay:g} ms", library.title(), *(f"{each * 1e3:,.1f}" for each in seconds.values()))


def shapes(bench: Bench, delay: float) -> None:
    size = 16 << 20
    for shape in ("2+2+2+2", "3+2+1"):
        hosts = shape.count("+") + 1
        for collective, traffic in (("all_reduce", 2 * (hosts - 1) / hosts), ("broadcast", 1)):
            command = [*TROUPE, *f"bench {collective} -b {size} -e {size} -w 2 -n 5 --json".split()]
            flags = f"--shape {shape} --round-trip {delay:f} --link {GIGABIT}"
            result = bench.run(flags, command)["results"][0]
            limit_us = size * traffic * 8 / GIGABIT
            times = [f"{each / 1e3:.1f}" for each in (limit_us, result["time_us"])]
            print_row(f"{delay:g} ms", shape, f"`{collective}`", *times, f"`{result['algorithm']}`")


def encryption(bench: Bench, _delay: float) -> None:
    def print_rates(name: str, both_ways: float, one_way: float, small: float) -> None:
        rates = [f"{(64 << 20) * 8 / each / 1e9:.1f}" for each in (both_ways, one_way)]
        print_row(name, *rates, f"{small * 1e6:.0f}")

    plain = bench.seconds("--link veth", "troupe", "tcp_both_ways tcp_one_way round_trip")
    print_rates("Plain TCP", plain["tcp_both_ways"], plain["tcp_one_way"], plain["round_trip"] / 2)
    runs = [("Troupe, `TROUPE_ENCRYPTION=off`", "troupe", "off"), ("Troupe, encrypted", "troupe", "tcp")]
    for name, library, setting in [*runs, ("Gloo, not encrypted", "gloo", "off")]:
        if library in bench.libraries:
            seconds = bench.seconds(
                "--link veth", library, "all_reduce send floats_64", TROUPE_ENCRYPTION=setting
            )
            print_rates(name, *seconds.values())


@dataclass
class Part:
    """One table. `print_rows` is called with each round trip, in milliseconds."""

    print_rows: Callable[[Bench, float], None]
    round_trips: list[float]
    columns: list[str]


SHARES = ["`all_reduce`, share of TCP", "`send`, share of TCP"]
SMALL = ["64 small all-reduces", "64 small sends", "A small call behind a large one"]
PARTS = {
    "one-link": Part(one_link, [2, 10, 50], ["Round trip", "Library", *SHARES, *SMALL]),
    "two-links": Part(two_links, [10], ["Round trip", *(f"{share} on one link" for share in SHARES)]),
    "gateway": Part(gateway, [10], ["Round trip", "64 KiB messages, share of TCP", "1 MiB messages"]),
    "four-hosts": Part(four_hosts, [10], ["Round trip", "Library", "64 B, ms", "16 MiB, ms"]),
    "shapes": Part(
        shapes, [2], ["Round trip", "Ranks", "Collective", "Limit, ms", "Troupe, ms", "Algorithm"]
    ),
    "encryption": Part(encryption, [0], ["Library", "`all_reduce`, Gbit/s", "`send`, Gbit/s", "64 B, µs"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--round-trip", type=float, metavar="MS", help="instead of each part's own")
    parser.add_argument("--no-gloo", action="store_true", help="leave Gloo out")
    parser.add_argument("--switch", type=Path, help="a built slow_switch.cpp; by default it is compiled")
    args = parser.parse_args()
    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f'there is no part "{unknown[0]}"; they are {", ".join(PARTS)}')
    with tempfile.TemporaryDirectory() as scratch:
        switch = args.switch or Path(scratch, "slow_switch")
        if not args.switch:
            compiler = os.environ.get("CXX", "c++")
            subprocess.run(
                [compiler, "-O2", "-std=c++20", HERE / "slow_switch.cpp", "-o", switch], check=True
            )
        bench = Bench(switch.resolve(), ["troupe"] if args.no_gloo else ["troupe", "gloo"])
        for name in args.parts or PARTS:
            part = PARTS[name]
            print(f"\n{name}\n")
            print_header(*part.columns)
            for delay in part.round_trips if args.round_trip is None else [args.round_trip]:
                part.print_rows(bench, delay)


if __name__ == "__main__":
    main()
