"""Trains with DistributedDataParallel while it kills ranks and starts new ones, then checks the result.

usage: python supervisor.py [BACKEND [ROUNDS]]
"""

import itertools
import multiprocessing
import os
import pickle
import random
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import torch
import torch._dynamo  # Each worker's optimizer would otherwise import this.
import torch.distributed as dist

from worker import Replica, Report, work

RANKS = 4
STEPS_BETWEEN_EVENTS = 20
MAX_ATTEMPTS = 10

# Importing PyTorch takes seconds, so workers are forked from this process, which has done that.
context = multiprocessing.get_context("fork")


def serve_store(listener: socket.socket) -> None:
    """Runs in a process of its own, because the store has a thread and must outlive every rank."""
    host, port = listener.getsockname()
    # Without a socket from us, the store would listen on every address.
    _store = dist.TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    if supervisor := multiprocessing.parent_process():
        supervisor.join()


@dataclass
class Worker:
    process: BaseProcess
    pipe: Connection
    report: Report | None = None
    step_times: list[float] = field(default_factory=list)  # When it finished each step in its current group.

    def send(self, order: object) -> None:
        # A dead worker is noticed when its pipe is read.
        with suppress(ConnectionError):
            self.pipe.send(order)


class Job:
    """Knows which workers are alive, and tells them which group to form. `workers` is in order of rank."""

    def __init__(self, backend: str, body: Callable[..., None] = work, log: Callable[[str], object] = print):
        self.backend, self.body, self.log = backend, body, log
        self.workers: list[Worker] = []
        self.numbers, self.uuids = itertools.count(), itertools.count()
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            self.store = context.Process(target=serve_store, args=[listener], daemon=True)
            self.store.start()

    def fill(self) -> None:
        """Starts a worker for each one that is missing."""
        while len(self.workers) < RANKS:
            ours, theirs = context.Pipe()
            process = context.Process(target=self.run_worker, args=[next(self.numbers), theirs], daemon=True)
            self.workers.append(Worker(process, ours))
            process.start()
            theirs.close()

    def run_worker(self, number: int, pipe: Connection) -> None:
        # The inherited copies of the supervisor's ends would hide its death from the workers.
        for worker in self.workers:
            worker.pipe.close()
        self.body(self.backend, self.port, number, pipe)

    def kill(self, rank: int, when: str) -> None:
        victim = self.workers.pop(rank)
        victim.process.kill()
        self.log(f"killed rank {rank} (process {victim.process.pid}) {when}")

    def receive(self) -> None:
        """Waits for workers to finish a step, report or die."""
        ready = wait([worker.pipe for worker in self.workers])
        for worker in [worker for worker in self.workers if worker.pipe in ready]:
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                self.workers.remove(worker)
                worker.process.join()
                if worker.process.exitcode != -signal.SIGKILL or not self.workers:
                    sys.exit(f"process {worker.process.pid} ended with status {worker.process.exitcode}")
                continue
            if isinstance(message, Report):
                worker.report = message
            else:
                worker.step_times.append(message)

    def pause(self) -> list[Report]:
        """Collects every worker's report, and checks that replicas at the same step are identical."""
        for worker in self.workers:
            worker.send(None)
        while not all(worker.report for worker in self.workers):
            self.receive()
        self.workers.sort(key=lambda worker: -worker.report.step if worker.report else 0)
        reports = [worker.report for worker in self.workers if worker.report]
        for first, second in itertools.pairwise(reports):
            if first.step == second.step and first.digest != second.digest:
                sys.exit(f"the replicas differ at step {first.step}")
        return reports

    def regroup(self) -> list[Report]:
        """Orders the living workers to form a group, in which the one with the most steps is rank 0."""
        reports = self.pause()
        order = next(self.uuids), [report.handle for report in reports]
        for worker in self.workers:
            worker.report, worker.step_times = None, []
            worker.send(order)
        members = [worker.process.pid for worker in self.workers]
        self.log(f"group of processes {members}, at steps {[report.step for report in reports]}")
        return reports

    def train(self, steps: int) -> None:
        """Returns when every worker has done this many steps in one group. Regroups if one fails or joins."""
        for _ in range(MAX_ATTEMPTS):
            while not any(worker.report for worker in self.workers):
                if all(len(worker.step_times) >= steps for worker in self.workers):
                    return
                self.receive()
            reports = self.regroup()
        sys.exit(f"{MAX_ATTEMPTS} groups in a row failed, the last with {[each.error for each in reports]}")

    def finish(self) -> list[Replica]:
        self.pause()
        replicas = [Replica() for _ in self.workers]
        for worker, replica in zip(self.workers, replicas, strict=True):
            worker.send("finish")
            replica.load(pickle.loads(worker.pipe.recv_bytes()))
            worker.process.join()
        self.close()
        return replicas

    def close(self) -> None:
        for process in [*(worker.process for worker in self.workers), self.store]:
            process.kill()
            process.join()


def check(replicas: list[Replica]) -> None:
    steps = replicas[0].step
    if len({replica.digest() for replica in replicas}) != 1:
        sys.exit("the replicas differ at the end")
    print(f"{len(replicas)} replicas have identical weights and optimizer state after {steps} steps")

    # A step that was skipped or applied twice would move the weights far more than rounding does.
    alone = Replica()
    for _ in range(steps):
        alone.train_step(alone.network, rank=0, ranks=1)
    pairs = zip(alone.network.parameters(), replicas[0].network.parameters(), strict=True)
    distance = max((expected - actual).abs().max().item() for expected, actual in pairs)
    if not distance < 1e-9:
        sys.exit(f"the weights are {distance:.0e} away from those of an undisturbed process")
    print(f"each step was applied once: the weights are within {distance:.0e} of an undisturbed process's")


def main() -> None:
    torch.set_num_threads(1)
    job = Job(sys.argv[1] if len(sys.argv) > 1 else "troupe")
    job.fill()
    job.train(STEPS_BETWEEN_EVENTS)
    for round_number in range(int(sys.argv[2]) if len(sys.argv) > 2 else 3):
        time.sleep(random.uniform(0, 0.01))
        job.kill(round_number % len(job.workers), "during training")
        job.regroup()
        if round_number % 2 == 1:
            # Rank 0 is the worst one to lose now, since the others are to get their state from it.
            time.sleep(random.uniform(0, 0.01))
            job.kill(0, "during the recovery")
            job.regroup()
        job.train(STEPS_BETWEEN_EVENTS)
        job.fill()
        job.train(STEPS_BETWEEN_EVENTS)
    check(job.finish())


if __name__ == "__main__":
    main()
