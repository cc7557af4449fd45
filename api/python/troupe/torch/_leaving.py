"""Closes a group's communicator when the process ends.

Many programs never destroy their groups, and a rank that ends without closing counts as dead to the others.
"""

import multiprocessing.util
import os
import sys
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable

from troupe import Communicator, Error, ErrorCode, Future

# How many seconds an exiting process waits for calls that the program never waited for.
GRACE = 10.0


class PendingCalls:
    """The calls that `close` would wait for. They may finish in any order."""

    def __init__(self) -> None:
        self._collectives: deque[Future[None]] = deque()
        self._sends: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    def add_collectives(self, futures: Iterable[Future[None]]) -> None:
        self._add(self._collectives, futures)

    def add_send(self, future: Future[None]) -> None:
        self._add(self._sends, [future])

    def _add(self, calls: deque[Future[None]], futures: Iterable[Future[None]]) -> None:
        with self._lock:
            while calls and calls[0]._wait_without_reading(0):
                calls.popleft()
            calls.extend(futures)

    def finish_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        calls = [*self._sends, *self._collectives]
        return all(call._wait_without_reading(deadline - time.monotonic()) for call in calls)


def leave(world: Communicator) -> None:
    """Closes `world`. An error is only a warning, since raising would leave PyTorch half shut down."""
    try:
        world.close()
    except Error as error:
        if (error.code, error.culprits) != (ErrorCode.aborted, (world.rank,)):
            warnings.warn(f"no call has reported this error: {error}", stacklevel=1)


def leave_at_exit(owner: object, world: Communicator, pending: PendingCalls) -> None:
    """Arranges to close `world` when `owner` is garbage-collected, or when the process ends."""
    leaving = weakref.finalize(owner, _leave_unless_crashed, world, pending, os.getpid())
    if multiprocessing.parent_process():
        # A child of multiprocessing skips atexit, and runs only these finalizers, the lowest priority last.
        multiprocessing.util.Finalize(None, _after_other_threads, [leaving], exitpriority=-1000)


def _after_other_threads(leaving: Callable[[], None]) -> None:
    # Join the other threads first, since they may still use the group. Python 3.12 joins them only later.
    threading._shutdown()  # type: ignore[attr-defined]
    leaving()


def _leave_unless_crashed(world: Communicator, pending: PendingCalls, process: int) -> None:
    # After an uncaught exception, do not close: the peers should see a death, and the exit should not wait.
    # A forked child is not a rank, so it does not close either.
    if hasattr(sys, "last_value") or os.getpid() != process:
        return
    # A failure that ends in `sys.exit`, as under torch.multiprocessing, looks like success.
    # So the wait for its calls has a limit.
    if not pending.finish_within(GRACE):
        world.abort()
    # Close even after an abort, or the process could end before its peers have been told.
    leave(world)
