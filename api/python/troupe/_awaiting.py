"""Implements `await` on a troupe.Future, for asyncio."""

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
            # The event loop may have closed before the call finished.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(finished.set)

        future.add_done_callback(wake)
        try:
            await finished.wait()
        except asyncio.CancelledError:
            if future.cancel() or not future.done():
                raise
            # It was too late to cancel. Return the result, or a `recv` would lose its message.
            _cancel_at_next_await()
    return future.result()


def _cancel_at_next_await() -> None:
    """Cancels the current task again, unless the cancellation came from a timeout that has ended by then."""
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
