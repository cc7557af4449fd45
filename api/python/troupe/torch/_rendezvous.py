"""Joins a group's ranks into a communicator, through PyTorch's key-value store.

Anyone who can reach the store can read it, so TROUPE_SECRET is never written there.
"""

import os
import warnings
from datetime import timedelta
from pathlib import Path

from torch.distributed import Store  # type: ignore[attr-defined]

from troupe import Communicator, Error, ErrorCode, RootInfo


def rendezvous(store: Store, rank: int, size: int, timeout: timedelta) -> Communicator:
    """Has rank 0 create a RootInfo and pass it to the others, and then joins with it.

    Each key has one reader, which deletes it, so a later group of the same name finds no stale keys.
    """
    if rank == 0:
        root = _publish_root(store, size, timeout)
    else:
        store.set(_key("network", rank), _network_id())
        [text] = _read_and_delete(store, {0: _key("root", rank)}, timeout)
        root = RootInfo.from_text(text)
    return Communicator.from_root_info(root, rank, size, timeout=timeout.total_seconds())


def _publish_root(store: Store, size: int, timeout: timedelta) -> RootInfo:
    others = range(1, size)
    networks = _read_and_delete(store, {rank: _key("network", rank) for rank in others}, timeout)
    one_host = set(networks) <= {_network_id()}
    if not one_host and not os.environ.get("TROUPE_SECRET"):
        warnings.warn(
            "Troupe has no secret, so anyone who can reach PyTorch's store can join this job. "
            "Set TROUPE_SECRET to the same text on every rank",
            stacklevel=1,
        )
    root = RootInfo.create("127.0.0.1" if one_host else "", timeout=timeout.total_seconds())
    for rank in others:
        store.set(_key("root", rank), root.text)
    return root


def _read_and_delete(store: Store, keys: dict[int, str], timeout: timedelta) -> list[str]:
    """Waits for `keys`, which are indexed by the rank that writes each, and reads and deletes them."""
    try:
        store.wait(list(keys.values()), timeout)
    except RuntimeError as error:
        missing = [rank for rank, key in keys.items() if not store.check([key])]
        if missing == [0]:
            problem = "rank 0 has not joined the group, or still waits for another rank,"
        elif missing:
            problem = f"ranks {missing} have not joined the group"
        else:
            raise
        raise Error(f"{problem} after {timeout.total_seconds():g} s", ErrorCode.timeout, missing) from error
    values = [store.get(key).decode() for key in keys.values()]
    for key in keys.values():
        store.delete_key(key)
    return values


def _key(kind: str, rank: int) -> str:
    return f"troupe/{kind}/{rank}"


def _network_id() -> str:
    """Returns an id that processes share if they share a loopback interface, whatever their host names."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.readlink('/proc/self/ns/net')}"
