"""A thread that finishes the asynchronous calls that nobody waits for.

Their outputs must be copied back, their tensors released, and the flight recorder told. A callback for each
call would do the same, but would compete for the GIL with the thread that usually waits a moment later.
"""

from __future__ import annotations

import atexit
import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from troupe.torch._group import Group

_SECONDS_BETWEEN_POLLS = 0.1


class _Watchdog:
    def __init__(self) -> None:
        self._groups: set[Group] = set()
        self._has_groups = threading.Event()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="troupe-watchdog", daemon=True)
            self._thread.start()

    def watch(self, group: Group) -> None:
        """Polls the group's pending calls until it has none."""
        if group not in self._groups:
            self._groups.add(group)
            self._has_groups.set()

    def stop(self) -> None:
        """Ends the thread. The interpreter would abort if it ended the thread itself, inside PyTorch."""
        self._stopping.set()
        self._has_groups.set()
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._has_groups.wait():
            # `stop` sets this event too. Clearing it after the check below could erase that wake-up.
            self._has_groups.clear()
            if self._stopping.wait(_SECONDS_BETWEEN_POLLS):
                return
            self._poll()

    def _poll(self) -> None:
        for group in list(self._groups):
            # Remove the group first, so that a call that starts during the poll adds it again.
            self._groups.discard(group)
            for work in list(group.pending):
                work.is_completed()
            if group.pending:
                self.watch(group)


watchdog = _Watchdog()
atexit.register(watchdog.stop)
# A forked child has neither its parent's thread nor the use of its parent's groups.
os.register_at_fork(after_in_child=lambda: _Watchdog.__init__(watchdog))
