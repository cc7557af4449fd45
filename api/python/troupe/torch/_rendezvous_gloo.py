"""Notices ranks that make a group with Gloo while this one makes it with Troupe, and fails both kinds.

A Gloo rank posts a record under "0/RANK", which has the address at which it listens, and then waits for every
other rank's record. Gloo never deletes a record, so one that is there may belong to an earlier group.
"""

import contextlib
import itertools
import json
import os
import socket
import struct
import time

from troupe import Error, ErrorCode
from troupe.torch._rendezvous_store import CHECK_SECONDS, StoreView, list_ranks

_REPORT = "troupe/gloo-ranks"
# A record is a host name and an address, each after its length, and then whole 8-byte numbers. Gloo raises an
# error for this one, because of its odd last byte.
_REFUSAL = struct.pack("=Q6sQx", 6, b"troupe", 0)
_RANKS_PER_CHECK = 64


class GlooWatch:
    """One rank's lookout during one rendezvous."""

    def __init__(self, store: StoreView, rank: int, size: int) -> None:
        self._store, self._rank, self._size = store, rank, size
        self._old_report = store.peek(_REPORT)
        self._records: dict[int, bytes | None] = {}
        self._turns = itertools.count()

    def check(self, suspects: range) -> None:
        """Raises if one of `suspects` is waiting in Gloo, or if another Troupe rank has found one."""
        if (report := self._store.peek(_REPORT)) != self._old_report:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                raise _mismatch([int(rank) for rank in json.loads(report or b"")["ranks"]])
        # Checks take turns at the ranks of a large group, to spare the store.
        stride = -(-len(suspects) // _RANKS_PER_CHECK)
        found = {rank for rank in suspects[next(self._turns) % stride :: stride] if self._has_come(rank)}
        if found:
            self._fail(found)

    def _has_come(self, rank: int) -> bool:
        """Whether the rank has a record that is new, and whose address is still listening."""
        record = self._store.peek(_record_key(rank))
        is_first_look = rank not in self._records
        is_unchanged = not is_first_look and record == self._records[rank]
        self._records[rank] = record
        if record is None or is_unchanged:
            return False
        # If this rank has a record too, there was an earlier Gloo group, which a late rank may still be in.
        if is_first_look and self._store.peek(_record_key(self._rank)) not in (None, _REFUSAL):
            return False
        return _is_listening(record)

    def _fail(self, found: set[int]) -> None:
        others = [rank for rank in range(self._size) if rank != self._rank and rank not in found]
        ranks = sorted(found.union(rank for rank in others if self._has_come(rank)))
        # The Gloo ranks may take the store down as they fail.
        with contextlib.suppress(Error):
            self._store.set(_REPORT, json.dumps({"id": os.urandom(8).hex(), "ranks": ranks}).encode())
            # So first give the other Troupe ranks time to read the report.
            time.sleep(2 * CHECK_SECONDS)
            self._store.set_all({_record_key(rank): _REFUSAL for rank in set(range(self._size)) - set(ranks)})
        raise _mismatch(ranks)


def _mismatch(ranks: list[int]) -> Error:
    return Error(
        f"ranks disagree on the backend: {list_ranks(ranks)} made this group with Gloo, and this rank with "
        "Troupe. Install Troupe and set TROUPE_REPLACE_GLOO=1 on every rank, or name the same backend on all",
        ErrorCode.mismatch,
        ranks,
    )


def _record_key(rank: int) -> str:
    return f"0/{rank}"


def _is_listening(record: bytes) -> bool:
    """Gloo ignores a connection that closes before it has sent anything."""
    try:
        (name_length,) = struct.unpack_from("=Q", record)
        sockaddr = record[name_length + 16 :]
        (family,) = struct.unpack_from("=H", sockaddr)
        (port,) = struct.unpack_from("!H", sockaddr, 2)
        packed = sockaddr[8:24] if family == socket.AF_INET6 else sockaddr[4:8]
        socket.create_connection((socket.inet_ntop(family, packed), port), timeout=CHECK_SECONDS).close()
    except (struct.error, ValueError, OSError):
        return False
    return True
