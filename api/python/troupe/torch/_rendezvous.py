"""Joins a group's ranks into a communicator, through PyTorch's key-value store.

1. Rank 0 posts a random id for this attempt.
2. Every other rank posts a fresh public key under that id, and again whenever the id changes.
3. Once all have, rank 0 starts a root, and seals its invitation to each key.

The store may hold anything from earlier attempts. Rank 0 reads only below its own id, and the others accept
only a reply to their own key, so neither can be misled by that. Nothing secret is stored in the clear.
"""

import contextlib
import dataclasses
import json
import os
import socket
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from torch.distributed import Store

from troupe import Communicator, Error, ErrorCode, _native
from troupe.torch._rendezvous_addresses import Addresses, RootAddresses
from troupe.torch._rendezvous_gloo import GlooWatch
from troupe.torch._rendezvous_store import Poller, StoreView, list_ranks

_ATTEMPT = "troupe/attempt"
# How long a rank that has timed out still waits for rank 0 to say who is missing.
_ANSWER_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class _Request:
    """What a rank posts for rank 0."""

    public_key: bytes
    is_local: bool

    def encode(self) -> bytes:
        return bytes([self.is_local]) + self.public_key

    @staticmethod
    def decode(value: bytes) -> "_Request":
        return _Request(value[1:], value[:1] == b"\1")


def rendezvous(store: Store, rank: int, size: int, timeout: timedelta, name: str) -> Communicator:
    """Returns once all `size` ranks have called this. `name` is what `troupe status` calls the group."""
    seconds = timeout.total_seconds()
    if not 0 <= rank < size:
        raise Error(f"rank {rank} is not in a group of {size}", ErrorCode.invalid_argument)
    if seconds <= 0:
        raise Error(f"timeout= is {seconds:g} s, but must be positive", ErrorCode.invalid_argument)
    addresses = Addresses(store)
    view = StoreView(store)
    hosts: list[str] = []
    if size == 1:
        invitation = _native.start_root(False, seconds)
    elif rank == 0:
        invitation = _invite(view, size, seconds, addresses)
    else:
        invitation, hosts = _await_invitation(view, rank, size, seconds, addresses)
    return _native.join_root(invitation, hosts, rank, size, seconds, name)


def _invite(store: StoreView, size: int, seconds: float, addresses: Addresses) -> str:
    attempt = os.urandom(16).hex()
    gloo = GlooWatch(store, 0, size)
    with _beacon(attempt):
        store.set(_ATTEMPT, bytes.fromhex(attempt))
        missing, waited = _await_requests(store, attempt, size, seconds, gloo)
    present = sorted(set(range(1, size)) - set(missing))
    values = store.get_all([_request_key(attempt, rank) for rank in present])
    requests = {rank: _Request.decode(value) for rank, value in zip(present, values, strict=True)}
    try:
        if missing:
            raise _timeout_error(missing, waited)
        for rank, request in requests.items():
            if _native.seal(b"", request.public_key) is None:
                raise Error(
                    f"the store holds no valid public key for rank {rank}", ErrorCode.protocol, [rank]
                )
        spans_hosts = not all(request.is_local for request in requests.values())
        root = dataclasses.asdict(addresses.of_root()) if spans_hosts else None
        invitation = _native.start_root(spans_hosts, seconds)
    except Error as error:
        _reply(store, requests, {"error": [str(error), error.code.name, error.culprits]})
        raise
    _reply(store, requests, {"invitation": invitation, "root": root})
    return invitation


def _await_requests(
    store: StoreView, attempt: str, size: int, seconds: float, gloo: GlooWatch
) -> tuple[list[int], float]:
    """Returns the ranks that have not come, and how long this has waited for them."""
    poller = Poller()
    first = 1

    def missing() -> list[int]:
        return [rank for rank in range(first, size) if not store.has(_request_key(attempt, rank))]

    while first < size:
        if store.has(_request_key(attempt, first)):
            first += 1
            continue
        if poller.elapsed >= seconds:
            return missing(), seconds
        if poller.is_time_for_checks():
            if store.has(_timeout_key(attempt)):
                return missing(), poller.elapsed
            gloo.check(range(first, size))
        poller.pause()
    return [], poller.elapsed


def _reply(store: StoreView, requests: dict[int, _Request], reply: dict[str, Any]) -> None:
    text = json.dumps(reply).encode()
    boxes = {_reply_key(each.public_key): _native.seal(text, each.public_key) for each in requests.values()}
    store.set_all({key: box for key, box in boxes.items() if box is not None})


def _await_invitation(
    store: StoreView, rank: int, size: int, seconds: float, addresses: Addresses
) -> tuple[str, list[str]]:
    """Returns the invitation, and the addresses at which to dial its root."""
    keys = _native.KeyPair()
    gloo = GlooWatch(store, rank, size)
    poller = Poller()
    attempt = timed_out_in = ""
    is_local = False
    while (box := store.peek(_reply_key(keys.public_key))) is None:
        if (latest := (store.peek(_ATTEMPT) or b"").hex()) != attempt:
            attempt, is_local = latest, _sees_beacon(latest)
            store.set(_request_key(attempt, rank), _Request(keys.public_key, is_local).encode())
            poller.hurry()
        if poller.elapsed >= seconds + (_ANSWER_SECONDS if attempt else 0):
            raise _timeout_error([0], seconds)
        if poller.elapsed >= seconds and timed_out_in != attempt:
            store.set(_timeout_key(attempt), b"1")
            timed_out_in = attempt
        if poller.is_time_for_checks():
            gloo.check(range(1))
        poller.pause()
    try:
        reply = json.loads(keys.unseal(box) or b"")
        if "error" in reply:
            text, code, culprits = reply["error"]
            raise Error(text, ErrorCode[code], culprits)
        hosts = [] if is_local else addresses.to_dial(RootAddresses(**reply["root"]))
        return str(reply["invitation"]), hosts
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"the store holds no valid invitation for rank {rank}", ErrorCode.protocol) from error


def _timeout_error(missing: list[int], seconds: float) -> Error:
    return Error(
        f"{list_ranks(missing)} did not join the group within {seconds:.3g} s. Check that every rank makes "
        "the same groups in the same order, with the same backend, or raise timeout=",
        ErrorCode.timeout,
        missing,
    )


@contextlib.contextmanager
def _beacon(attempt: str) -> Iterator[None]:
    """Binds a Unix socket. If all ranks reach it, they can reach the root's too, so it needs no port."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as beacon:
        beacon.bind(_beacon_name(attempt))
        yield


def _sees_beacon(attempt: str) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe, contextlib.suppress(OSError):
        probe.connect(_beacon_name(attempt))
        return True
    return False


def _beacon_name(attempt: str) -> str:
    return f"\0troupe-attempt-{attempt}"


def _request_key(attempt: str, rank: int) -> str:
    return f"troupe/{attempt}/request/{rank}"


def _timeout_key(attempt: str) -> str:
    return f"troupe/{attempt}/timeout"


def _reply_key(public_key: bytes) -> str:
    return f"troupe/reply/{public_key.hex()}"
