"""Leaving. Many programs never destroy their groups, and a rank that ends without leaving counts as dead."""

import multiprocessing.util
import os
import sys
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable

from troupe import Communicator, Error, ErrorCode, Future

# Seconds that a process which is ending gives to calls that it never waited for.
GRACE = 10.0


class Underway:
    """The calls that `close` would wait for. Collectives finish in order, so the last stands for all."""

    def __init__(self) -> None:
        self.collective: Future[None] | None = None
        self._sends: deque[Future[None]] = deque()
        self._changing = threading.Lock()

    def add_send(self, future: Future[None]) -> None:
        with self._changing:
            while self._sends and self._sends[0].done():
                self._sends.popleft()
            self._sends.append(future)

    def finish_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        calls = [*self._sends, self.collective]
        return all(call.wait(deadline - time.monotonic()) for call in calls if call)


def leave(world: Communicator) -> None:
    """Raises nothing, since PyTorch would be left with its groups half destroyed."""
    try:
        world.close()
    except Error as error:
        if (error.code, error.culprits) != (ErrorCode.aborted, (world.rank,)):
            warnings.warn(f"no call has reported this error: {error}", stacklevel=1)


def leave_at_last(owner: object, world: Communicator, underway: Underway) -> None:
    """When `owner` is collected, or the process ends."""
    leaving = weakref.finalize(owner, _leave_unless_crashed, world, underway, os.getpid())
    if multiprocessing.parent_process():
        # A rank that multiprocessing has forked runs only these finalizers as it ends, the lowest last.
        multiprocessing.util.Finalize(None, _after_other_threads, [leaving], exitpriority=-1000)


def _after_other_threads(leaving: Callable[[], None]) -> None:
    # Python 3.12 would join them only later, and they may still need the group.
    threading._shutdown()  # type: ignore[attr-defined]
    leaving()


def _leave_unless_crashed(world: Communicator, underway: Underway, process: int) -> None:
    # So a crash is reported as one, and waits for no call. A forked child has no part in the job.
    if hasattr(sys, "last_value") or os.getpid() != process:
        return
    # A failure that ends in `sys.exit`, as under torch.multiprocessing, cannot be told from success.
    if not underway.finish_within(GRACE):
        world.abort()
    # After an abort too, since the process could end before its peers have been told.
    leave(world)
