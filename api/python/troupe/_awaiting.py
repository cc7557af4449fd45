"""What `await` does with a future."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from typing import TypeVar

from troupe._native import Future

T = TypeVar("T")


async def outcome(future: Future[T]) -> T:
    if not future.done():
        loop = asyncio.get_running_loop()
        finished = asyncio.Event()

        def wake(_: Future[T]) -> None:
            # A call may outlast the loop.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(finished.set)

        future.add_done_callback(wake)
        try:
            await finished.wait()
        except asyncio.CancelledError:
            if future.cancel() or not future.done():
                raise
            # The call has finished after all. Raising now would lose the message that a `recv` has taken.
            _cancel_at_next_await()
    return future.result()


def _cancel_at_next_await() -> None:
    """Repeats the current task's cancellation, unless a timeout that asked for it has ended by then."""
    task = asyncio.current_task()
    assert task is not None
    if sys.version_info >= (3, 11):
        requests = task.cancelling()

        def repeat() -> None:
            if not task.done() and task.cancelling() >= requests:
                task.uncancel()
                task.cancel()

        task.get_loop().call_soon(repeat)
    else:
        task.get_loop().call_soon(task.cancel)
