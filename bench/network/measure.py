"""One rank of a measurement, which network.py starts through hosts.sh.

usage: hosts.sh [FLAGS] python measure.py troupe|gloo MEASUREMENT...

Rank 0 prints a JSON object with the seconds that each measurement took. Each figure is the best of three
runs, after one to warm up, and the result of every run is checked.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from libraries import FIRST_HOST, LIBRARIES, RANK, SIZE, Array, Library, Wait

LARGE_BYTES = 64 << 20
# Each rank contributes its rank plus one.
SUM = SIZE * (SIZE + 1) // 2


def finish(waits: list[Wait]) -> None:
    for wait in waits:
        wait()


@contextmanager
def running_gateway() -> Iterator[str]:
    """Runs this host's gateway, and gives its name. Host 0's queue leads to host 1's."""
    name = f"bench{RANK}"
    route = {"from": "link", "to": "queue"} if RANK else {"from": "queue", "to": "link"}
    settings = {
        "name": name,
        "rank": RANK,
        "peers": ["10.77.0.1:7001", "10.77.0.2:7001"],
        "state": "state",
        "drain_timeout": 0.1,
        "queues": [{"name": "queue"}],
        "channels": [{"name": "link"}],
        "routes": [route],
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "gateway.json")
        file.write_text(json.dumps(settings))
        command = [sys.executable, "-m", "troupe", "gateway", str(file)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield name
            finally:
                process.terminate()


class Timer:
    """Holds the buffers, and times runs on them."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.large = np.empty(LARGE_BYTES // 4, np.int32)
        self.small = np.empty((64, 16), np.int32)

    def best(
        self,
        run: Callable[[], Wait | None],
        result: Array | None = None,
        expected: int = 0,
        closing_barrier: bool = True,
    ) -> float:
        """Returns the best time of `run`, which may return a function that waits for its untimed calls."""
        times = []
        for _ in range(4):
            self.large[:] = self.small[:] = RANK + 1
            self.library.barrier()
            start = time.perf_counter()
            rest = run()
            if closing_barrier:
                self.library.barrier()
            times.append(time.perf_counter() - start)
            if rest:
                rest()
            if result is not None and not (result == expected).all():
                raise SystemExit(f"rank {RANK} has a wrong result")
        return min(times[1:])

    @cached_property
    def stream(self) -> socket.socket:
        """A plain TCP connection between ranks 0 and 1, on the first link."""
        address = (FIRST_HOST, 29600)
        if RANK == 0:
            with socket.create_server(address) as server:
                self.library.barrier()
                stream = server.accept()[0]
        else:
            self.library.barrier()
            stream = socket.create_connection(address)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stream

    def read(self, array: Array) -> None:
        rest = array.data.cast("B")
        while rest:
            count = self.stream.recv_into(rest)
            if count == 0:
                raise SystemExit("the other rank has closed the plain TCP connection")
            rest = rest[count:]

    def write(self, array: Array) -> None:
        self.stream.sendall(array.data)


def round_trip(timer: Timer) -> float:
    """A message of 64 B and its reply, over plain TCP."""
    count = 10

    def run() -> None:
        for sender in [0, 1] * count:
            (timer.write if sender == RANK else timer.read)(timer.small[0])

    return timer.best(run, closing_barrier=False) / count


def tcp_one_way(timer: Timer) -> float:
    """64 MiB over plain TCP."""
    return timer.best(lambda: (timer.read if RANK else timer.write)(timer.large), timer.large, 1)


def tcp_both_ways(timer: Timer) -> float:
    """64 MiB in each direction at once, which is what an all-reduce of two ranks has to move."""
    outgoing = np.full_like(timer.large, -1)

    def run() -> None:
        writer = threading.Thread(target=timer.stream.sendall, args=(outgoing.data,))
        writer.start()
        timer.read(timer.large)
        writer.join()

    return timer.best(run, timer.large, -1)


def all_reduce(timer: Timer) -> float:
    """An all-reduce of 64 MiB."""
    return timer.best(lambda: finish([timer.library.start_all_reduce(timer.large)]), timer.large, SUM)


def send(timer: Timer) -> float:
    """A message of 64 MiB."""
    return timer.best(lambda: finish([timer.library.start_transfer(timer.large)]), timer.large, 1)


def small_all_reduces(timer: Timer) -> float:
    """64 all-reduces of 64 B that are in flight together."""
    start = timer.library.start_all_reduce
    return timer.best(lambda: finish([start(row) for row in timer.small]), timer.small, SUM)


def small_sends(timer: Timer) -> float:
    """64 messages of 64 B that are in flight together."""
    start = timer.library.start_transfer
    return timer.best(lambda: finish([start(row) for row in timer.small]), timer.small, 1)


def behind_large(timer: Timer) -> float:
    """An all-reduce of 64 B that is called just after one of 64 MiB."""

    def run() -> Wait:
        wait_for_large = timer.library.start_all_reduce(timer.large)
        timer.library.start_all_reduce(timer.small[0])()
        return wait_for_large

    return timer.best(run, timer.small[0], SUM, closing_barrier=False)


def float_all_reduce(timer: Timer, size: int) -> float:
    """The slowest rank's time for one all-reduce of floats, in a series in which each waits for the last."""
    buffer = timer.small if size <= timer.small[0].nbytes else timer.large
    rows = buffer.view(np.float32).reshape(-1, size // 4)[:16]
    seconds = np.zeros((4, SIZE))
    for run in seconds:
        rows[:] = RANK + 1
        timer.library.barrier()
        start = time.perf_counter()
        for row in rows:
            timer.library.start_all_reduce(row)()
        run[RANK] = (time.perf_counter() - start) / len(rows)
        if not (rows == SUM).all():
            raise SystemExit(f"rank {RANK} has a wrong sum")
    timer.library.start_all_reduce(seconds)()
    return float(seconds[1:].max(axis=1).min())


def gateway(timer: Timer, size: int) -> float:
    """64 MiB in messages of `size` bytes, from a producer through two gateways to a consumer."""
    import troupe

    rows = timer.large.reshape(-1, size // 4)

    def produce(producer: troupe.Producer) -> None:
        finish([producer.send(row).result for row in rows])

    def consume(consumer: troupe.Consumer) -> None:
        for row in rows:
            message = consumer.receive().result()
            row[:] = np.frombuffer(message, row.dtype)
            message.ack()

    with running_gateway() as name:
        local = troupe.Gateway.connect(name, timeout=60)
        if RANK:
            with local.consumer("queue") as consumer:
                seconds = timer.best(lambda: consume(consumer), timer.large, 1)
        else:
            with local.producer("queue") as producer:
                seconds = timer.best(lambda: produce(producer), timer.large, 1)
        timer.library.barrier()
    return seconds


MEASUREMENTS: dict[str, Callable[[Timer], float]] = {
    "round_trip": round_trip,
    "tcp_one_way": tcp_one_way,
    "tcp_both_ways": tcp_both_ways,
    "all_reduce": all_reduce,
    "send": send,
    "small_all_reduces": small_all_reduces,
    "small_sends": small_sends,
    "behind_large": behind_large,
    "floats_64": lambda timer: float_all_reduce(timer, 64),
    "floats_16M": lambda timer: float_all_reduce(timer, 16 << 20),
    "gateway_64K": lambda timer: gateway(timer, 64 << 10),
    "gateway_1M": lambda timer: gateway(timer, 1 << 20),
}


def main() -> None:
    names = sys.argv[2:]
    if not names or sys.argv[1] not in LIBRARIES or set(names) - MEASUREMENTS.keys():
        raise SystemExit(f"{__doc__}\nThe measurements are {', '.join(MEASUREMENTS)}.")
    # Gloo prints its progress, which would be mixed with the figures.
    figures = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    timer = Timer(LIBRARIES[sys.argv[1]]())
    seconds = {name: MEASUREMENTS[name](timer) for name in names}
    timer.library.close()
    if RANK == 0:
        print(json.dumps(seconds), file=figures, flush=True)


if __name__ == "__main__":
    main()
