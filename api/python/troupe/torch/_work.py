"""The Work objects that a process group returns, with which PyTorch waits for its calls."""

from __future__ import annotations

import threading
import time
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
    """A troupe.Error that programs written for other backends also catch, as a DistBackendError."""


class Work(dist.Work):
    """One call of torch.distributed, which may be several of Troupe's calls.

    `wait` uses Troupe's futures directly. A torch future needs another thread to complete it, so one is
    created only if `get_future` is called.
    """

    _torch_future: torch.futures.Future[list[Tensor]] | None = None
    _copies: Copies | None = None

    def __init__(
        self, futures: Sequence[Future[Any]], outputs: list[Tensor], global_ranks: list[int]
    ) -> None:
        """`futures` finish in any order. `global_ranks` numbers a subgroup's ranks, or else is empty."""
        super().__init__()
        self._futures = futures
        self._outputs = outputs
        self._global_ranks = global_ranks

    def defer_copies(self, copies: Copies, uncopied: dict[Work, None]) -> None:
        """Has `wait` make these copies. The work stays in the set `uncopied` until it has made them."""
        self._copies = copies
        self._copy_lock = threading.Lock()
        self._uncopied = uncopied
        uncopied[self] = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        # In PyTorch, a timeout of zero means no limit.
        if timeout and not self._finishes_within(timeout.total_seconds()):
            message = f"the call has not finished after {timeout.total_seconds():g} s, and goes on"
            raise BackendError(message, ErrorCode.timeout)
        try:
            for future in self._futures:
                future.result()
        except Error as error:
            raise self._with_global_ranks(error) from None
        if self._copies:
            self._copy_outputs(self._copies)
        return True

    def is_completed(self) -> bool:
        done = self._unfinished() is None
        if done:
            self.exception()
        return done

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Error | None:
        try:
            if self._unfinished() is None:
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
            # Raise errors from a continuation, since those from `set_exception` do not reach DDP intact.
            self._torch_future = finished.then(lambda _: self.result())
            if getattr(_thread, "completing", False):
                # The caller is a callback, and may wait for this future. Callbacks run one at a time, so
                # another thread must complete it.
                threading.Thread(target=self._complete, args=[finished], daemon=True).start()
            else:
                self._complete_when_finished(finished)
        return self._torch_future

    def _unfinished(self) -> Future[Any] | None:
        """Returns the last of the calls that have not finished, which is likely to take the longest."""
        return next((future for future in self._futures[::-1] if not future.done()), None)

    def _finishes_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        return all(future.wait(max(deadline - time.monotonic(), 0)) for future in self._futures)

    def _complete_when_finished(self, finished: torch.futures.Future[None]) -> None:
        if future := self._unfinished():
            future.add_done_callback(lambda _: self._complete_when_finished(finished))
        else:
            self._complete(finished)

    def _copy_outputs(self, copies: Copies) -> None:
        """Copies the outputs back. A failure fails only this call, so the work leaves the set either way."""
        with self._copy_lock:
            try:
                copy_back(copies)
            except RuntimeError as error:
                self._uncopied.pop(self, None)
                message = f"the output cannot be written: {error}"
                raise BackendError(message, ErrorCode.invalid_argument) from None
            copies.clear()
            self._uncopied.pop(self, None)

    def _complete(self, finished: torch.futures.Future[None]) -> None:
        for future in self._futures:
            future.wait()
        _thread.completing = True
        finished.set_result(None)
        _thread.completing = False

    def _with_global_ranks(self, error: Error) -> BackendError:
        if not self._global_ranks or not error.culprits:
            return BackendError(str(error), error.code, error.culprits)
        culprits = [self._global_ranks[rank] for rank in error.culprits]
        names = ", ".join(
            f"rank {a} is global rank {b}" for a, b in zip(error.culprits, culprits, strict=True)
        )
        return BackendError(f"{error} (in this group, {names})", error.code, culprits)


class RecvWork(Work):
    """A receive. As in Gloo, the group's timeout runs only during `wait`."""

    def expect(self, source: int | None, group_timeout: float) -> None:
        self._source = source
        self._group_timeout = group_timeout

    def wait(self, timeout: timedelta | None = None) -> bool:
        [future] = self._futures
        if not timeout and not future.wait(self._group_timeout) and future.cancel():
            culprits = [] if self._source is None else [self._source]
            sender = "any rank" if self._source is None else f"rank {self._source}"
            message = f"recv: nothing came from {sender} in {self._group_timeout:g} s"
            raise self._with_global_ranks(Error(message, ErrorCode.timeout, culprits))
        return super().wait(timeout)

    def _source_rank(self) -> int:
        self.wait()
        return int(self._futures[0].result().source)

    source_rank = _source_rank


class BarrierWork(Work):
    """A barrier. As in Gloo, waiting for it also finishes earlier collectives that nobody waited for."""

    earlier: Sequence[Work] = ()

    def wait(self, timeout: timedelta | None = None) -> bool:
        super().wait(timeout)
        for work in self.earlier:
            work.wait()
        return True
