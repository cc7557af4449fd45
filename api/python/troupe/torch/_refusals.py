"""Tells a group's other ranks that this rank's arguments were refused, so that they do not wait for its call.

The refusing rank makes a placeholder call instead, which matches only another placeholder. If every rank
refused the call, as when a program tries an operator to see whether it is supported, the group goes on.
Otherwise the group fails at once with a mismatch, and the peers read the reason from the store.
"""

import contextlib

import torch
from torch.distributed import Store

from troupe import Communicator, Error, ErrorCode, Future
from troupe.torch._tensors import span_of


def start_placeholder(world: Communicator, timeout: float) -> Future[None]:
    buffer = span_of(torch.zeros(1, dtype=torch.uint8, device="cpu"), "refused arguments")
    return world.all_reduce(buffer, buffer, timeout=timeout)


class Refusals:
    """Each rank's key in the store holds its number of refused calls, and the reason for the last one."""

    def __init__(self, store: Store, rank: int) -> None:
        self._store = store
        self._rank = rank
        self._count = 0
        self._reason = ""
        # This replaces what an earlier group of the same name may have left.
        store.set(_key(rank), "0:")

    def post(self, reason: Exception) -> None:
        self._count += 1
        self._reason = str(reason)
        # The store's host may have died, and the peers must hear of the refusal even so.
        with contextlib.suppress(RuntimeError):
            self._store.set(_key(self._rank), f"{self._count}:{reason}")
            # `set` does not wait for the store, and the peers may look as soon as the placeholder starts.
            self._store.check([_key(self._rank)])

    def explain(self, error: Error) -> Error:
        """Returns the refusal that caused `error`, or else `error` itself."""
        if error.code not in (ErrorCode.mismatch, ErrorCode.aborted):
            return error
        records = {self._rank: (self._count, self._reason)}
        with contextlib.suppress(RuntimeError):
            for rank in set(error.culprits) - {self._rank}:
                count, reason = self._store.get(_key(rank)).decode().split(":", 1)
                records[rank] = int(count), reason
        counts = {rank: count for rank, (count, _) in records.items()}
        rank = max(counts, key=counts.__getitem__)
        if counts[rank] == min(counts.values()):
            return error
        return Error(f"rank {rank}'s arguments were refused: {records[rank][1]}", error.code, [rank])


def _key(rank: int) -> str:
    return f"troupe/refused/{rank}"
