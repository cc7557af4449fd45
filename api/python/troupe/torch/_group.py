"""One rank's membership of a process group: its communicator, and the calls that are under way on it."""

from __future__ import annotations

import contextlib
import threading
import time
import warnings
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from torch.distributed import Store

from troupe import Error, ErrorCode
from troupe.torch._cuda import GroupStream
from troupe.torch._errors import BackendError, with_global_ranks
from troupe.torch._refusals import Refusals
from troupe.torch._rendezvous import rendezvous

if TYPE_CHECKING:
    from troupe.torch._work import Work


@dataclass
class GroupSpec:
    """What PyTorch says about a group that is to be joined."""

    store: Store
    rank: int
    size: int
    timeout: timedelta
    # The name that `troupe status` shows.
    name: str
    # Each member's rank in the default group. Empty in the default group itself.
    global_ranks: list[int] = field(default_factory=list)


class Group:
    def __init__(self, spec: GroupSpec) -> None:
        """Joins the group, and waits for its other ranks."""
        self.global_ranks = spec.global_ranks
        self.refusals = Refusals(spec.store, spec.rank)
        try:
            self.world = rendezvous(spec.store, spec.rank, spec.size, spec.timeout, spec.name)
        except Error as error:
            raise with_global_ranks(error, self.global_ranks) from error.__cause__
        self.rank, self.size = spec.rank, spec.size
        self.gpu_stream = GroupStream(self.world)
        # The limit of each call, in seconds.
        self.timeout = spec.timeout.total_seconds()
        # The number of calls that the program has made.
        self.sequence_number = 0
        # An ordered set of the calls that have not been seen to finish, oldest first.
        self.pending: dict[Work, None] = {}
        # The error of a call that nobody waited for, unless the program has been given another since.
        self.unreported: Error | None = None
        # Whether the program has recovered from this group's failure, and so needs no warning about it.
        self._superseded = False
        self._explained: dict[tuple[ErrorCode, tuple[int, ...]], Error | None] = {}

    def explain(self, error: Error) -> BackendError:
        """Turns an error of the communicator into the one that the program gets."""
        # Every call of a failed group has the same cause, so the store is asked only once.
        cause = error.code, error.culprits
        if cause not in self._explained:
            refusal = self.refusals.explain(error)
            self._explained[cause] = None if refusal is error else refusal
        return with_global_ranks(self._explained[cause] or error, self.global_ranks)

    def finishes_within(self, seconds: float) -> bool:
        """Waits for the calls that `close` would wait for."""
        deadline = time.monotonic() + seconds
        calls = [work for work in list(self.pending) if work.delays_close]
        return all(work.finishes_within(deadline - time.monotonic()) for work in calls)

    def close(self) -> None:
        """Leaves the group. An error is only a warning, since raising would leave PyTorch half shut down."""
        # A send has no deadline until it is waited for, which closing does.
        seconds = min(self.timeout, threading.TIMEOUT_MAX)
        limit = threading.Timer(seconds, self.world.abort) if self.pending else None
        if limit:
            limit.daemon = True
            # No thread can start once the interpreter exits, but then the calls have had their time already.
            with contextlib.suppress(RuntimeError):
                limit.start()
        try:
            self.world.close()
        except Error as error:
            if (error.code, error.culprits) not in self._explained:
                self.unreported = self.unreported or error
        finally:
            if limit:
                limit.cancel()
        for work in list(self.pending):
            work.is_completed()
        self._warn_of_unreported_error()

    def abandon(self) -> None:
        """Leaves the group without waiting, for one that replaces it."""
        self._superseded = True
        if any(not work.is_completed() for work in list(self.pending)):
            self.world.abort()
        # Closing, unlike aborting, lets slower ranks finish the calls that this rank has finished.
        threading.Thread(target=self.close, daemon=True).start()

    def _warn_of_unreported_error(self) -> None:
        error, self.unreported = self.unreported, None
        if error is None or self._superseded or error.code == ErrorCode.cancelled:
            return
        if (error.code, error.culprits) != (ErrorCode.aborted, (self.rank,)):
            warnings.warn(f"no call has reported this error: {self.explain(error)}", stacklevel=1)
