"""Closes a group when the process ends.

Many programs never destroy their groups, and a rank that ends without closing counts as dead to the others.
"""

import multiprocessing.util
import os
import sys
import threading
import weakref
from collections.abc import Callable

from troupe.torch._group import Group

# How many seconds an exiting process waits for calls that the program never waited for.
GRACE = 10.0


def leave_at_exit(owner: object, group: Group) -> Callable[[], object]:
    """Arranges to close `group` when `owner` is garbage-collected, or when the process ends.

    Returns a function that cancels the arrangement.
    """
    leaving = weakref.finalize(owner, _leave_unless_crashed, group, os.getpid())
    if multiprocessing.parent_process():
        # A child of multiprocessing skips atexit, and runs only these finalizers, the lowest priority last.
        multiprocessing.util.Finalize(None, _after_other_threads, [leaving], exitpriority=-1000)
    return leaving.detach


def _after_other_threads(leaving: Callable[[], None]) -> None:
    # Join the other threads first, since they may still use the group. Python 3.12 joins them only later.
    threading._shutdown()  # type: ignore[attr-defined]
    leaving()


def _leave_unless_crashed(group: Group, process: int) -> None:
    # After an uncaught exception, do not close: the peers should see a death, and the exit should not wait.
    # A forked child is not a rank, so it does not close either.
    if hasattr(sys, "last_value") or os.getpid() != process:
        return
    # A failure that ends in `sys.exit`, as under torch.multiprocessing, looks like success.
    # So the wait for its calls has a limit.
    if not group.finishes_within(GRACE):
        group.world.abort()
    # Close even after an abort, or the process could end before its peers have been told.
    group.close()
