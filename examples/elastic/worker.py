"""One rank of a DistributedDataParallel job that outlives its other ranks. supervisor.py starts it."""

import hashlib
import pickle
import secrets
import time
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BATCH = 96
CALL_TIMEOUT = timedelta(seconds=10)
# This is short because the others may wait it out if a rank dies while the group is forming.
CONNECT_TIMEOUT = timedelta(seconds=1)


class Report(NamedTuple):
    """What a worker tells the supervisor when it is ready for a new group."""

    handle: str
    step: int
    digest: str
    error: str


class Replica:
    """The state that must be the same on every rank."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.true_weights = torch.randn(64, 10, dtype=torch.float64)
        self.network = nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 10)).double()
        self.optimizer = torch.optim.Adam(self.network.parameters(), lr=1e-3)
        self.step = 0

    def train_step(self, model: nn.Module, rank: int, ranks: int) -> None:
        """Trains on a share of a batch that depends only on the step, so any group gets the same update."""
        generator = torch.Generator().manual_seed(self.step)
        inputs = torch.randn(BATCH, 64, dtype=torch.float64, generator=generator)[rank::ranks]
        labels = (inputs @ self.true_weights).argmax(dim=1)
        loss = nn.functional.cross_entropy(model(inputs), labels, reduction="sum") * ranks / BATCH
        self.optimizer.zero_grad()
        # If the all-reduce fails, this raises before anything has changed.
        loss.backward()
        self.optimizer.step()
        self.step += 1

    def state(self) -> tuple[Any, ...]:
        return self.step, self.network.state_dict(), self.optimizer.state_dict()

    def load(self, state: tuple[Any, ...]) -> None:
        self.step, network, optimizer = state
        self.network.load_state_dict(network)
        self.optimizer.load_state_dict(optimizer)

    def digest(self) -> str:
        tensors = list(self.network.state_dict().values())
        tensors += [tensor for moments in self.optimizer.state.values() for tensor in moments.values()]
        return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()


def train(replica: Replica, supervisor: Connection, source: int = 0) -> None:
    """Trains in the current group until the supervisor asks for a pause, or a call fails."""
    # Survivors may be one step apart, and a new rank has done no steps. `source` has done the most.
    states = [replica.state()]
    dist.broadcast_object_list(states, src=source)
    replica.load(states[0])
    # A new wrapper gives old and new ranks the same gradient buckets, and forgets a failed backward pass.
    model = DistributedDataParallel(replica.network, init_sync=False)
    pause = torch.zeros(1)
    while not pause:
        replica.train_step(model, dist.get_rank(), dist.get_world_size())
        supervisor.send(time.monotonic())
        # The ranks vote, because the request may reach them in different steps.
        pause.fill_(supervisor.poll())
        dist.all_reduce(pause)


def receive_order(supervisor: Connection) -> Any:
    """Returns the supervisor's next message, skipping the `None` with which it asks for a pause."""
    while (order := supervisor.recv()) is None:
        pass
    return order


def work(backend: str, port: int, number: int, supervisor: Connection) -> None:
    torch.set_num_threads(1)
    replica = Replica()
    # This connects to no other rank. The rank and size only make Gloo's handles unique.
    dist.init_process_group(
        backend,
        store=dist.TCPStore("127.0.0.1", port),
        rank=number,
        world_size=number + 1,
        timeout=CALL_TIMEOUT,
        enable_reconfigure=True,
    )
    error = ""
    while True:
        supervisor.send(Report(dist._get_reconfigure_handle(), replica.step, replica.digest(), error))
        if (order := receive_order(supervisor)) == "finish":
            break
        try:
            uuid, handles = order
            dist._reconfigure(uuid, handles, timeout=CONNECT_TIMEOUT).wait()
            train(replica, supervisor)
            error = ""
        except RuntimeError as failure:
            error = str(failure)
        if error and backend == "gloo":
            # Gloo fails only the ranks that were waiting for the dead one. Moving to a group of one
            # closes this rank's connections, so that the others fail too instead of timing out.
            dist._reconfigure(secrets.randbits(63), [dist._get_reconfigure_handle()]).wait()
    supervisor.send_bytes(pickle.dumps(replica.state()))
    dist.destroy_process_group()
