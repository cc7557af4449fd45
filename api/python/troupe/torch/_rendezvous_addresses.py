"""Chooses the addresses at which ranks on other hosts dial rank 0.

A rank dials them in order, gives each a head start of 100 ms over the next, and keeps the first that answers.
A wrong guess therefore costs only time. The network that answers then carries the group's data too.
"""

import contextlib
import dataclasses
import functools
import ipaddress
import socket

import torch.distributed as dist
from torch.distributed import Store

from troupe import _native

# A host of containers can have hundreds.
_MAX_ADDRESSES = 32


@dataclasses.dataclass(frozen=True)
class RootAddresses:
    """What rank 0 tells the other ranks."""

    # Those by which it reaches the store or, failing that, those of its host name.
    preferred: list[str]
    others: list[str]
    # The store is on rank 0's host, so the address at which a rank has reached the store may serve too.
    is_at_store: bool


class Addresses:
    """This host's addresses. Creating one raises if a variable names a wrong interface."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._allowed, self._restricted = _native.allowed_addresses()

    def of_root(self) -> RootAddresses:
        allowed = [address.partition("/")[0] for address in self._allowed]
        routes = {ip: source for ip in self._store_addresses() if (source := _source_address(ip))}
        is_at_store = any(ip == source or _is_loopback(ip) for ip, source in routes.items())
        preferred = [source for source in routes.values() if not _is_loopback(source)]
        if not preferred and len(allowed) != 1 and not self._restricted and not is_at_store:
            preferred = [ip for ip in _resolve(socket.gethostname()) if not _is_loopback(ip)]
        if self._restricted:
            preferred = [ip for ip in preferred if ip in allowed]
        # Sandboxes can share a loopback interface without sharing Unix sockets.
        return RootAddresses(preferred, allowed or ["127.0.0.1"], is_at_store and not self._restricted)

    def to_dial(self, root: RootAddresses) -> list[str]:
        own = [ipaddress.ip_interface(address) for address in self._allowed]

        def is_routed(ip: str) -> bool:
            return not any(ipaddress.ip_address(ip) in each.network for each in own)

        def is_own(ip: str) -> bool:
            return any(ipaddress.ip_address(ip) == each.ip for each in own)

        at_store = [ip for ip in self._store_addresses() if not _is_loopback(ip)] if root.is_at_store else []
        hosts = list(dict.fromkeys(at_store + root.preferred + sorted(root.others, key=is_routed)))
        if self._restricted:
            hosts.sort(key=is_routed)
        # An address that both hosts have, such as docker0's, leads each to itself.
        return sorted(hosts, key=is_own)[:_MAX_ADDRESSES]

    def _store_addresses(self) -> tuple[str, ...]:
        store = self._store
        while isinstance(store, dist.PrefixStore):
            store = store.underlying_store
        return _resolve(store.host) if isinstance(store, dist.TCPStore) else ()


@functools.cache
def _resolve(host: str) -> tuple[str, ...]:
    """A program can make hundreds of groups, and a name server can be slow."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return ()
    return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))


def _source_address(destination: str) -> str | None:
    """Asks the routing table. Connecting a UDP socket sends nothing."""
    family = socket.AF_INET6 if ":" in destination else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((destination, 9))
        return str(probe.getsockname()[0])
    return None


def _is_loopback(ip: str) -> bool:
    address = ipaddress.ip_address(ip)
    return address.is_loopback or address.is_unspecified
