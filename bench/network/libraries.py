"""Gives Troupe and Gloo one interface, so that the same code times both. It runs under hosts.sh."""

import os
from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
FIRST_HOST = "10.77.0.1"

Array = NDArray[Any]
# Blocks until a call that was started has finished.
Wait = Callable[[], object]


class Library(Protocol):
    def barrier(self) -> None: ...
    def start_all_reduce(self, array: Array) -> Wait:
        """Sums the array in place."""

    def start_transfer(self, array: Array) -> Wait:
        """Sends the array on rank 0, and receives it on rank 1."""

    def close(self) -> None: ...


class Troupe:
    def __init__(self) -> None:
        import troupe

        self.world = troupe.Communicator.from_env()

    def barrier(self) -> None:
        self.world.barrier().result()

    def start_all_reduce(self, array: Array) -> Wait:
        return self.world.all_reduce(array, array).result

    def start_transfer(self, array: Array) -> Wait:
        return self.world.recv(array, 0).result if RANK else self.world.send(array, 1).result

    def close(self) -> None:
        self.world.close()


class Gloo:
    def __init__(self) -> None:
        # PyTorch would warn that the hosts have no names.
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        # PyTorch takes seconds to import, and only this class needs it.
        import torch

        self.tensor = torch.from_numpy
        self.distributed: Any = torch.distributed
        os.environ["GLOO_SOCKET_IFNAME"] = "link0"
        self.distributed.init_process_group("gloo", f"tcp://{FIRST_HOST}:29500", rank=RANK, world_size=SIZE)

    def barrier(self) -> None:
        self.distributed.barrier()

    def start_all_reduce(self, array: Array) -> Wait:
        wait: Wait = self.distributed.all_reduce(self.tensor(array), async_op=True).wait
        return wait

    def start_transfer(self, array: Array) -> Wait:
        start = self.distributed.irecv if RANK else self.distributed.isend
        wait: Wait = start(self.tensor(array), 1 - RANK).wait
        return wait

    def close(self) -> None:
        self.distributed.destroy_process_group()


LIBRARIES: dict[str, Callable[[], Library]] = {"troupe": Troupe, "gloo": Gloo}
