#!/usr/bin/env python3
"""Times a stored backlog in Troupe's gateway, Redis Streams and NATS JetStream, which take turns.

A round fills a queue that has no consumer, kills the server with SIGKILL, starts it again, and drains the
queue. The result is messages per second over the filling and the draining, in the best round. At the
durability "crash", messages must survive that kill. At "power" they are also synced before they are
confirmed, which Debian's JetStream cannot do. The ratio is Troupe's rate over the fastest other system's.

It needs the Debian packages redis-server, libhiredis-dev, nats-server and libnats-dev.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
LOADS = {64: 500_000, 4096: 100_000, 262144: 2_000}


def server(system: str, durability: str, prefix: Path, work: str) -> tuple[list[str], str]:
    """Returns the command that starts the system's server, and the address that clients connect to."""
    if system == "redis":
        sync = "always" if durability == "power" else "everysec"
        flags = f"--port 0 --unixsocket {work}/s --dir {work} --appendonly yes --appendfsync {sync}"
        return [
            "redis-server",
            *flags.split(),
            "--auto-aof-rewrite-percentage",
            "0",
            "--save",
            "",
        ], f"{work}/s"
    if system == "nats":
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        return f"nats-server -a 127.0.0.1 -p {port} -js -sd {work}".split(), f"nats://127.0.0.1:{port}"
    name = f"backlog{os.getpid()}"
    queue = {"name": "q", "depth": 1_000_000, "durability": durability}
    Path(work, "g.json").write_text(json.dumps({"name": name, "state": "state", "queues": [queue]}))
    return [f"{prefix}/bin/troupe", "gateway", f"{work}/g.json"], name


def rate(program: str, system: str, durability: str, size: int, prefix: Path) -> float:
    seconds = 0.0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        command, address = server(system, durability, prefix, work)
        for phase in ("fill", "drain"):
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as running:
                try:
                    time.sleep(0.5 if phase == "fill" else 3)
                    if running.poll() is not None:
                        raise SystemExit(f"{system} did not start")
                    while system == "redis" and "LOADING" in subprocess.getoutput(
                        f"redis-cli -s {address} ping"
                    ):
                        time.sleep(0.2)
                    seconds += float(
                        subprocess.check_output(
                            [program, system, phase, address, str(size), str(LOADS[size])], timeout=120
                        )
                    )
                    # Redis and NATS may confirm a message before they write it, so give them time to write.
                    time.sleep(2.5 if system != "troupe" and phase == "fill" else 0)
                finally:
                    running.kill()
    return LOADS[size] / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="Troupe's install prefix")
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    prefix, ratios = args.prefix.resolve(), []
    with tempfile.TemporaryDirectory() as build:
        subprocess.run(
            [
                "g++",
                "-O2",
                "-std=c++20",
                HERE / "backlog_times.cpp",
                "-o",
                f"{build}/times",
                f"-I{prefix}/include",
                f"-L{prefix}/lib",
                f"-Wl,-rpath,{prefix}/lib",
                "-ltroupe",
                "-lhiredis",
                "-lnats",
            ],
            check=True,
        )
        for durability, peers in (("crash", ["redis", "nats"]), ("power", ["redis"])):
            for size in LOADS:
                best = dict.fromkeys(peers if args.peers_only else ["troupe", *peers], 0.0)
                for _ in range(args.rounds):
                    for system in best:
                        best[system] = max(
                            best[system], rate(f"{build}/times", system, durability, size, prefix)
                        )
                cells = [f"{system} {value:>10,.0f}" for system, value in best.items()]
                if not args.peers_only:
                    ratios.append(best["troupe"] / max(best[peer] for peer in peers))
                    cells.append(f"{ratios[-1]:.2f}x")
                print(f"{durability} {size:>7} B", *cells, sep="   ", flush=True)
    if ratios:
        print(f"best {max(ratios):.2f} worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
