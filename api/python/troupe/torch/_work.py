"""The Work objects that a process group returns, with which PyTorch waits for its calls."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import WorkResult

from troupe import Error, ErrorCode, Future
from troupe.torch._cuda import cuda_devices, write_and_wait
from troupe.torch._errors import BackendError
from troupe.torch._group import Group


class _ThreadState(threading.local):
    # Whether the thread is running the callbacks of a future.
    completing = False
    # While this is a list, `get_future` only adds its work to it. See `work_inside`.
    found: list[Work] | None = None


_thread = _ThreadState()

_SUCCEEDED: torch.futures.Future[int] = torch.futures.Future()
_SUCCEEDED.set_result(WorkResult.SUCCESS.value)


class Work(dist.Work):
    """One call of torch.distributed, which may be several of Troupe's calls.

    `wait` uses Troupe's futures directly. A torch future needs another thread to complete it, so one is
    created only if `get_future` is called.
    """

    # Whether closing the communicator waits for this call, instead of cancelling it.
    delays_close = True

    _finished = False
    _error: Error | None = None
    _output_future: torch.futures.Future[list[Tensor]] | None = None
    _result_future: torch.futures.Future[int] | None = None

    def __init__(
        self,
        group: Group,
        futures: Sequence[Future[Any]],
        outputs: list[Tensor],
        write_outputs: Callable[[], None] | None = None,
    ) -> None:
        """`futures` finish in any order. `write_outputs` runs once, when they all have succeeded."""
        dist.Work.__init__(self)
        self._group = group
        self._futures = futures
        self._outputs = outputs
        self._write_outputs = write_outputs
        self._lock = threading.RLock()
        group.pending[self] = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._finished:
            # In PyTorch, a timeout of zero means no limit.
            if not timeout:
                self._wait_for_calls()
            elif not self.finishes_within(timeout.total_seconds()):
                message = f"the call has not finished after {timeout.total_seconds():g} s, and goes on"
                raise BackendError(message, ErrorCode.timeout)
            self._finish()
        if self._error:
            raise self._report(self._error)
        return True

    def finishes_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        return all(future.wait(max(deadline - time.monotonic(), 0)) for future in self._futures)

    def is_completed(self) -> bool:
        if not self._finished and self._unfinished() is None:
            self._finish()
        return self._finished

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Error | None:
        return self._report(self._error) if self.is_completed() and self._error else None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future[Any]:
        if _thread.found is not None:
            _thread.found.append(self)
            return _SUCCEEDED
        if self._output_future is None:
            # With `devices`, PyTorch orders the kernels of the future's callbacks before their results' use.
            finished: torch.futures.Future[None] = torch.futures.Future(
                devices=[*cuda_devices(self._outputs)]
            )
            # Raise errors from a continuation, since those from `set_exception` do not reach DDP intact.
            self._output_future = finished.then(lambda _: self.result())
            if _thread.completing:
                # The caller is a callback, and may wait for this future. Callbacks run one at a time, so
                # another thread must complete it.
                threading.Thread(target=self._complete, args=[finished], daemon=True).start()
            else:
                self._complete_when_finished(finished)
        return self._output_future

    def get_future_result(self) -> torch.futures.Future[int]:
        """Returns a future of a WorkResult. The flight recorder asks for one after every call."""
        if self._finished and not self._error:
            return _SUCCEEDED
        with self._lock:
            if self._result_future is None:
                self._result_future = torch.futures.Future()
                if self._finished:
                    self._result_future.set_result(self._work_result())
            return self._result_future

    def _wait_for_calls(self) -> None:
        for future in self._futures:
            future.wait()

    def _unfinished(self) -> Future[Any] | None:
        """Returns the last of the calls that have not finished, which is likely to take the longest."""
        return next((future for future in self._futures[::-1] if not future.done()), None)

    def _finish(self) -> None:
        """Takes the outcome of the calls, which must all have finished."""
        with self._lock:
            if self._finished:
                return
            try:
                for future in self._futures:
                    future.result()
                if self._write_outputs:
                    write_and_wait(self._write_outputs, self._outputs)
            except Error as error:
                self._error = self._error or error.with_traceback(None)
            except RuntimeError as error:
                self._error = Error(f"the output cannot be written: {error}", ErrorCode.invalid_argument)
            if self._error:
                self._group.unreported = self._group.unreported or self._error
            self._write_outputs = None
            self._finished = True
            del self._group.pending[self]
            result_future = self._result_future
        if result_future:
            result_future.set_result(self._work_result())

    def _report(self, error: Error) -> BackendError:
        self._group.unreported = None
        return self._group.explain(error)

    def _work_result(self) -> int:
        if self._error is None:
            return WorkResult.SUCCESS.value
        timed_out = self._error.code == ErrorCode.timeout
        return WorkResult.TIMEOUT.value if timed_out else WorkResult.COMM_ERROR.value

    def _complete_when_finished(self, finished: torch.futures.Future[None]) -> None:
        if future := self._unfinished():
            future.add_done_callback(lambda _: self._complete_when_finished(finished))
        else:
            self._complete(finished)

    def _complete(self, finished: torch.futures.Future[None]) -> None:
        for future in self._futures:
            future.wait()
        _thread.completing = True
        finished.set_result(None)
        _thread.completing = False


class MessageWork(Work):
    """A send or a receive. As in Gloo, the group's timeout runs only during `wait`."""

    # None for a receive from any rank.
    peer: int | None = None


class SendWork(MessageWork):
    def _wait_for_calls(self) -> None:
        [future] = self._futures
        if not future.wait(self._group.timeout):
            message = f"send: rank {self.peer} has not received the message in {self._group.timeout:g} s"
            self._error = timeout_error(message, self.peer)
            # A send cannot be taken back, and only a failure makes it release its tensor.
            self._group.world.abort()
            future.wait()


class RecvWork(MessageWork):
    delays_close = False

    def source_rank(self) -> int:
        self.wait()
        return int(self._futures[0].result().source)

    _source_rank = source_rank

    def _wait_for_calls(self) -> None:
        [future] = self._futures
        if not future.wait(self._group.timeout):
            with self._lock:
                if future.cancel():
                    sender = "any rank" if self.peer is None else f"rank {self.peer}"
                    message = f"recv: nothing came from {sender} in {self._group.timeout:g} s"
                    self._error = timeout_error(message, self.peer)


def timeout_error(message: str, peer: int | None) -> Error:
    advice = "If it only needs longer, give the group a larger timeout="
    return Error(f"{message}. {advice}", ErrorCode.timeout, [] if peer is None else [peer])


def work_inside(wrapper: dist.Work) -> Work | None:
    """Returns the work that PyTorch has wrapped in a C++ object, if it is one of Troupe's.

    The wrapper has no accessor for that, but in every release it passes `get_future` on.
    """
    found = _thread.found = []
    try:
        dist.Work.get_future(wrapper)
    except RuntimeError:
        return None
    finally:
        _thread.found = None
    return found[0] if found else None
