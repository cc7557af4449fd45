"""What `await` does with a future."""

from __future__ import annotations

import asyncio
import contextlib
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
            future.cancel()
            raise
    return future.result()
