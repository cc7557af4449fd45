"""Joining. Ranks meet through PyTorch's store, which anyone can read, so it gets no secret."""

import os
import warnings
from datetime import timedelta
from pathlib import Path

from torch.distributed import Store  # type: ignore[attr-defined]

from troupe import Communicator, Error, ErrorCode, RootInfo


def meet(store: Store, rank: int, size: int, timeout: timedelta) -> Communicator:
    """Each key has one reader, who deletes it, so a later group of the same name finds nothing stale."""
    if rank == 0:
        root = _invite(store, size, timeout)
    else:
        store.set(_key("network", rank), _network())
        [text] = _take(store, {0: _key("root", rank)}, timeout)
        root = RootInfo.from_text(text)
    return Communicator.from_root_info(root, rank, size, timeout=timeout.total_seconds())


def _invite(store: Store, size: int, timeout: timedelta) -> RootInfo:
    others = range(1, size)
    networks = _take(store, {rank: _key("network", rank) for rank in others}, timeout)
    one_host = set(networks) <= {_network()}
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


def _take(store: Store, keys: dict[int, str], timeout: timedelta) -> list[str]:
    """Waits for the key of each rank that writes one."""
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


def _network() -> str:
    """The same for processes that share a loopback interface, whatever their host names say."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.readlink('/proc/self/ns/net')}"
