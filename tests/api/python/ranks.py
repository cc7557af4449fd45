"""Runs a test as several processes. They are forked from a server, so PyTorch is imported only once."""

import importlib
import multiprocessing
import tempfile
import time
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

ROOT = Path(__file__).parents[3]

HAS_BACKEND = torch.__version__ >= "2.14"
needs_backend = pytest.mark.skipif(not HAS_BACKEND, reason="Python can subclass a backend only from 2.14 on")

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "sklearn.datasets",
        "torch._dynamo",
        "torch.distributed.checkpoint",
        "torch.distributed.fsdp",
        "torch.distributed.tensor.parallel",
    ]
)


class Job:
    """One rank's view of a test."""

    def __init__(self, rank, size, folder):
        self.rank, self.size, self.folder = rank, size, Path(folder)
        self.store = dist.FileStore(f"{folder}/store", -1)

    @staticmethod
    def backend():
        """Imports troupe.torch, which the server that forks the ranks must not do."""
        return importlib.import_module("troupe.torch")

    def join(self, backend="troupe", seconds=100):
        if not HAS_BACKEND:
            self.backend()
        timeout = timedelta(seconds=seconds)
        dist.init_process_group(
            backend, store=self.store, rank=self.rank, world_size=self.size, timeout=timeout
        )

    def meet(self, name, ranks=None):
        """A barrier that uses no backend."""
        self.store.set(f"test/{name}/{self.rank}", "")
        self.store.wait([f"test/{name}/{rank}" for rank in ranks or range(self.size)])


def on_ranks(*sizes, join=True, destroy=True, exits=None):
    """Runs a function of a `Job` as a test, on jobs of these sizes. `exits` maps ranks to exit codes."""

    def decorate(body):
        def test():
            for size in sizes:
                expected = [(exits or {}).get(rank, 0) for rank in range(size)]
                assert _launch(body, join, destroy, expected) == expected

        test.body = body
        return test

    return decorate


def _launch(body, join, destroy, expected):
    size = len(expected)
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            _context.Process(
                target=_rank, args=(body.__module__, body.__name__, join, destroy, rank, size, folder)
            )
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + 120
        try:
            while all(
                process.exitcode in (None, code) for process, code in zip(ranks, expected, strict=True)
            ):
                running = [process.sentinel for process in ranks if process.exitcode is None]
                if not running or not wait(running, deadline - time.monotonic()):
                    break
            return [process.exitcode for process in ranks]
        finally:
            for process in ranks:
                process.kill()
                process.join()


def _rank(module, name, join, destroy, *place):
    job = Job(*place)
    if join:
        job.backend()
        job.join()
    getattr(importlib.import_module(module), name).body(job)
    if destroy and dist.is_initialized():
        dist.destroy_process_group()
