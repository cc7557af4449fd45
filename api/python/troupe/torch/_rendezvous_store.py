"""Polls a PyTorch store.

A store's own `wait` is of no use for a rendezvous: it cannot wait for one of several keys, it blocks the
store's other users, and a TCPStore prints warnings when it times out.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta

from torch.distributed import Store

from troupe import Error, ErrorCode

# How often a waiting rank looks for reasons to give up.
CHECK_SECONDS = 0.5


class StoreView:
    """A store whose reads never wait, and whose failures are troupe.Error. No key is ever deleted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._can_check = True

    def has(self, key: str) -> bool:
        with _store_errors():
            if self._can_check:
                try:
                    return bool(self._store.check([key]))
                except RuntimeError as error:
                    # Gloo needs only `set`, `get` and `wait`, so a store in Python may have no more.
                    if not isinstance(error, NotImplementedError) and "pure virtual" not in str(error):
                        raise
                    self._can_check = False
        try:
            self._store.wait([key], timedelta(milliseconds=1))
        except Exception:  # such a store chooses its own exception for a timeout
            return False
        return True

    def peek(self, key: str) -> bytes | None:
        return self.get_all([key])[0] if self.has(key) else None

    def get_all(self, keys: list[str]) -> list[bytes]:
        with _store_errors():
            return list(self._store.multi_get(keys)) if keys else []

    def set(self, key: str, value: bytes) -> None:
        self.set_all({key: value})

    def set_all(self, values: dict[str, bytes]) -> None:
        with _store_errors():
            if values:
                self._store.multi_set(list(values), list(values.values()))  # type: ignore[attr-defined]


class Poller:
    """Paces a wait. Pauses grow, so that a short wait ends promptly and a long one spares the store."""

    def __init__(self) -> None:
        self._start = self._progress = self._checked = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def hurry(self) -> None:
        """Starts again with short pauses, because an answer is now likely."""
        self._progress = time.monotonic()

    def pause(self) -> None:
        time.sleep(min(0.0001 + (time.monotonic() - self._progress) / 8, 0.1))

    def is_time_for_checks(self) -> bool:
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return False
        self._checked = time.monotonic()
        return True


def list_ranks(ranks: Sequence[int]) -> str:
    shown = ", ".join(map(str, ranks[:16]))
    more = f" and {len(ranks) - 16} more" if len(ranks) > 16 else ""
    return f"rank {shown}" if len(ranks) == 1 else f"ranks {shown}{more}"


@contextlib.contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise Error(
            f"PyTorch's store failed while the group was joining: {error}", ErrorCode.system
        ) from error
