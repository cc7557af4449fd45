"""Calls that are under way, as PyTorch sees them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from troupe import Error, ErrorCode, Future
from troupe.torch._tensors import Copies, copy_back

_thread = threading.local()


class BackendError(Error, dist.DistBackendError):
    """Programs that were written for other backends catch it too."""


class Work(dist.Work):
    """Waiting asks the native futures. A torch future needs another thread, so it is made only on demand."""

    _torch_future: torch.futures.Future[list[Tensor]] | None = None
    _copies: Copies | None = None

    def __init__(
        self, futures: Sequence[Future[Any]], outputs: list[Tensor], global_ranks: list[int]
    ) -> None:
        """`futures` finish in order. `global_ranks` is empty in the default group."""
        super().__init__()
        self._futures = futures
        self._outputs = outputs
        self._global_ranks = global_ranks

    def owe(self, copies: Copies, debtors: dict[Work, None]) -> None:
        """It stands among the `debtors` until it has made these copies."""
        self._copies = copies
        self._copying = threading.Lock()
        self._debtors = debtors
        debtors[self] = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        # To PyTorch, a timeout of zero is none.
        if timeout and not self._futures[-1].wait(timeout.total_seconds()):
            message = f"the call has not finished after {timeout.total_seconds():g} s, and goes on"
            raise BackendError(message, ErrorCode.timeout)
        try:
            for future in self._futures:
                future.result()
        except Error as error:
            raise self._explained(error) from None
        if self._copies:
            self._deliver(self._copies)
        return True

    def is_completed(self) -> bool:
        done = self._futures[-1].done()
        if done:
            self.exception()
        return done

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Error | None:
        try:
            if self._futures[-1].done():
                self.wait()
        except Error as error:
            return error
        return None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        if self._torch_future is None:
            finished: torch.futures.Future[None] = torch.futures.Future()
            # An error that a continuation raises reaches DDP whole. One from `set_exception` does not.
            self._torch_future = finished.then(lambda _: self.result())
            if getattr(_thread, "completing", False):
                # Callbacks run one at a time, and this caller, being one, may go on to wait for the future.
                threading.Thread(target=self._complete, args=[finished], daemon=True).start()
            else:
                self._futures[-1].add_done_callback(lambda _: self._complete(finished))
        return self._torch_future

    def _deliver(self, copies: Copies) -> None:
        """An output that cannot be written fails this call alone, and not each that settles debts later."""
        with self._copying:
            try:
                copy_back(copies)
            except RuntimeError as error:
                self._debtors.pop(self, None)
                message = f"the output cannot be written: {error}"
                raise BackendError(message, ErrorCode.invalid_argument) from None
            copies.clear()
            self._debtors.pop(self, None)

    def _complete(self, finished: torch.futures.Future[None]) -> None:
        self._futures[-1].wait()
        _thread.completing = True
        finished.set_result(None)
        _thread.completing = False

    def _explained(self, error: Error) -> BackendError:
        if not self._global_ranks or not error.culprits:
            return BackendError(str(error), error.code, error.culprits)
        culprits = [self._global_ranks[rank] for rank in error.culprits]
        names = ", ".join(
            f"rank {a} is global rank {b}" for a, b in zip(error.culprits, culprits, strict=True)
        )
        return BackendError(f"{error} (in this group, {names})", error.code, culprits)


class Receipt(Work):
    """A receive. As in Gloo, the group's timeout runs only while somebody waits."""

    def expect(self, source: int | None, patience: float) -> None:
        self._source = source
        self._patience = patience

    def wait(self, timeout: timedelta | None = None) -> bool:
        [future] = self._futures
        if not timeout and not future.wait(self._patience) and future.cancel():
            culprits = [] if self._source is None else [self._source]
            sender = "any rank" if self._source is None else f"rank {self._source}"
            message = f"recv: nothing came from {sender} in {self._patience:g} s"
            raise self._explained(Error(message, ErrorCode.timeout, culprits))
        return super().wait(timeout)

    def _source_rank(self) -> int:
        self.wait()
        return int(self._futures[0].result().source)

    source_rank = _source_rank


class Barrier(Work):
    """As in Gloo, it also finishes the collectives before it that nobody waited for."""

    earlier: Sequence[Work] = ()

    def wait(self, timeout: timedelta | None = None) -> bool:
        super().wait(timeout)
        for work in self.earlier:
            work.wait()
        return True
