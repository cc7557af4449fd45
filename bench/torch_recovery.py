"""Times how long DistributedDataParallel training takes to go on after one of four ranks is killed.

usage: python bench/torch_recovery.py

A time runs from just before the SIGKILL until every rank of the new group has finished its first training
step. The model, the training step and the supervisor are those of examples/elastic.
"""

import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "elastic"))

from supervisor import RANKS, Job
from worker import CALL_TIMEOUT, Replica, Report, receive_order, train, work

KILLS = 5 * RANKS
# Each restart takes seconds.
RESTARTS = RANKS
WARM_UP_STEPS = 10


def pick_moment() -> float:
    """Sleeps, so that kills fall in different parts of a step, and returns the time."""
    time.sleep(random.uniform(0, 0.01))
    return time.monotonic()


def work_and_shrink(backend: str, port: int, rank: int, supervisor: Connection) -> None:
    """Like the example's worker, but drops the dead with `shrink_group`. Its handle is its first rank."""
    replica = Replica()
    store = dist.TCPStore("127.0.0.1", port)
    dist.init_process_group(backend, store=store, rank=rank, world_size=RANKS, timeout=CALL_TIMEOUT)
    members = [str(member) for member in range(RANKS)]
    error = ""
    while True:
        supervisor.send(Report(str(rank), replica.step, replica.digest(), error))
        _, living = receive_order(supervisor)
        if dead := [index for index, member in enumerate(members) if member not in living]:
            dist.shrink_group(dead, shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
            members = [member for member in members if member in living]
        try:
            train(replica, supervisor, source=members.index(living[0]))
        except RuntimeError as failure:
            error = str(failure)


def time_survivors(backend: str, body: Callable[..., None]) -> Iterator[float]:
    for kill in range(KILLS):
        # A shrunk group cannot grow again, so every kill gets a new job.
        job = Job(backend, body, log=str)
        job.fill()
        job.train(WARM_UP_STEPS)
        killed_at = pick_moment()
        job.kill(kill % RANKS, "")
        job.regroup()
        job.train(1)
        yield max(worker.step_times[0] for worker in job.workers) - killed_at
        # A pause checks that the replicas are still identical.
        job.pause()
        job.close()


def work_under_torchrun(checkpoint: Path) -> None:
    attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
    # torchrun keeps its store across restarts. Without a prefix, Gloo may read a dead rank's address.
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    dist.init_process_group("gloo", store=dist.PrefixStore(str(attempt), store), rank=rank, world_size=RANKS)
    replica = Replica()
    if attempt > 0:
        replica.load(torch.load(checkpoint))
    model = DistributedDataParallel(replica.network, init_sync=False)
    while True:
        replica.train_step(model, rank, RANKS)
        # One write for each line keeps the ranks' lines apart.
        os.write(sys.stdout.fileno(), f"{attempt} {rank} {os.getpid()} {time.monotonic()}\n".encode())
        if rank == 0:
            torch.save(replica.state(), draft := checkpoint.with_suffix(".draft"))
            draft.replace(checkpoint)


def read_steps(lines: Iterator[str], attempt: int) -> tuple[dict[int, int], float]:
    """Waits until an attempt has warmed up. Returns each rank's process id, and the end of the first step."""
    pids: dict[int, int] = {}
    step_times: list[list[float]] = [[] for _ in range(RANKS)]
    for line in lines:
        its_attempt, rank, pid, finished_at = line.split()
        if int(its_attempt) > attempt:
            raise RuntimeError("torchrun restarted its ranks though none was killed")
        if int(its_attempt) == attempt:
            pids[int(rank)] = int(pid)
            step_times[int(rank)].append(float(finished_at))
        if all(len(times) >= WARM_UP_STEPS for times in step_times):
            return pids, max(times[0] for times in step_times)
    raise RuntimeError("torchrun has ended")


def time_restarts() -> Iterator[float]:
    # The log is kept out of sight because every kill fills it with tracebacks.
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command += [f"--max-restarts={RESTARTS}", f"--log-dir={folder}", __file__, f"{folder}/checkpoint"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as torchrun:
            assert torchrun.stdout
            try:
                pids, _ = read_steps(torchrun.stdout, attempt=0)
                for kill in range(RESTARTS):
                    killed_at = pick_moment()
                    os.kill(pids[kill % RANKS], signal.SIGKILL)
                    pids, finished_at = read_steps(torchrun.stdout, attempt=kill + 1)
                    yield finished_at - killed_at
            except RuntimeError:
                sys.stderr.write(Path(log.name).read_text())
                raise
            finally:
                torchrun.terminate()


def main() -> None:
    if os.environ.get("TROUPE_REPLACE_GLOO"):
        sys.exit("unset TROUPE_REPLACE_GLOO, or the rows for Gloo would measure Troupe")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    cases = {
        "Troupe, reconfigure": time_survivors("troupe", work),
        "Troupe, shrink_group": time_survivors("troupe", work_and_shrink),
        "Gloo, reconfigure": time_survivors("gloo", work),
        "Gloo, torchrun restart": time_restarts(),
    }
    print(f"{'':24}{'kills':>6}{'median, ms':>13}{'worst, ms':>13}", flush=True)
    for name, seconds in cases.items():
        times = [1000 * each for each in seconds]
        print(f"{name:24}{len(times):6}{statistics.median(times):13.1f}{max(times):13.1f}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        work_under_torchrun(Path(sys.argv[1]))
    else:
        main()
