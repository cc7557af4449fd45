"""The c10d backend, for PyTorch 2.14 and later. Its calls come through PyTorch's dispatcher."""

# The base class declares these methods with overloads and with other types of Work.
# mypy: disable-error-code="misc, override, assignment"

from __future__ import annotations

import dataclasses
import secrets
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d

from troupe.torch import _patches
from troupe.torch._access import custom_group_with, served_by
from troupe.torch._calls import Calls
from troupe.torch._group import GroupSpec
from troupe.torch._renumbering import renumber
from troupe.torch._work import Work

# PyTorch's SHRINK_ABORT.
_ABORT_BEFORE_SHRINKING = 1


class TroupeBackend(Calls, c10d.Backend):
    supports_splitting = True
    supports_shrinking = True
    supports_reconfigure = True
    # PyTorch 2.14 recurses without end when it reads one of these from a subclass that leaves it out.
    supports_coalescing = False
    supports_time_estimate = False
    supports_window = False

    # The name that the program asked for, by which the flight recorder files the calls.
    backend_name = "troupe"

    def __init__(self, spec: GroupSpec, *, join: bool = True) -> None:
        """Without `join`, the backend waits for no other rank, and has no members until `reconfigure`."""
        c10d.Backend.__init__(self, spec.rank, spec.size)
        # In PyTorch 2.14, C++ keeps this Python object alive only once some group has registered it.
        custom_group_with(self)
        _patches.apply_for_backend()
        self._spec = spec
        # A subgroup's handle ends with the global rank, so that errors can still name it after reconfiguring.
        global_rank = spec.global_ranks[spec.rank] if spec.global_ranks else ""
        self._handle = f"troupe:{secrets.token_hex(16)}:{global_rank}"
        self._options = self._new_options()
        self._options._timeout = spec.timeout
        self._options.global_ranks_in_group = spec.global_ranks
        if join:
            self._join(spec)

    @classmethod
    def from_spec(cls, spec: GroupSpec, *, join: bool = True) -> TroupeBackend:
        """Constructs a subclass too, whose own constructor may take other arguments."""
        backend = cls.__new__(cls)
        TroupeBackend.__init__(backend, spec, join=join)
        return backend

    def getBackendName(self) -> str:
        return self.backend_name

    @property
    def options(self) -> c10d.Backend.Options:
        return self._options

    def set_timeout(self, timeout: timedelta) -> None:
        self._spec.timeout = self._options._timeout = timeout
        if self._group:
            Calls.set_timeout(self, timeout)

    def split(self, store: dist.Store, ranks: list[int], options: Any) -> TroupeBackend | None:
        if self._spec.rank not in ranks:
            return None
        name = getattr(options, "group_desc", "") or options.group_name
        return self.from_spec(self._subgroup(ranks, store, options._timeout, name))

    def shrink(self, excluded: list[int], flags: int = 0, options: Any = None) -> TroupeBackend:
        """Only the remaining ranks call this. They meet through the store, since the others may be dead."""
        if flags & _ABORT_BEFORE_SHRINKING:
            self.abort()
        remaining = [rank for rank in range(self._spec.size) if rank not in excluded]
        store = dist.PrefixStore(f"troupe/without/{'-'.join(map(str, excluded))}", self._spec.store)
        timeout = options._timeout if options else self._spec.timeout
        shrunk = self.from_spec(self._subgroup(remaining, store, timeout, self._spec.name))
        if not self._spec.global_ranks:
            # The result becomes the default group, so from now on its ranks are the global ranks.
            shrunk._set_global_ranks([])
        self._abandon_group()
        return shrunk

    def get_reconfigure_handle(self) -> str:
        return self._handle

    def reconfigure(self, options: Any) -> Work:
        """Replaces the group's members with those whose handles are given. Waits for them all."""
        handles = sorted(options.handles) if isinstance(options.handles, set) else options.handles
        self._check_handles(handles)
        self._abandon_group()
        rank, size = handles.index(self._handle), len(handles)
        suffixes = [handle.rpartition(":")[2] for handle in handles]
        global_ranks = list(map(int, suffixes)) if all(map(str.isdecimal, suffixes)) else []
        spec = dataclasses.replace(self._spec, rank=rank, size=size, global_ranks=global_ranks)
        store = dist.PrefixStore(f"troupe/reconfigure/{options.uuid}", spec.store)
        self._join(dataclasses.replace(spec, store=store, timeout=options.timeout or spec.timeout))
        self._spec = spec
        self.set_timeout(spec.timeout)
        renumber(self, rank, size)
        self._set_global_ranks(global_ranks)
        work = Work(self.joined_group(), [], [])
        work.wait()
        return work

    def eager_connect_single_device(self, _device: torch.device | None) -> None:
        """PyTorch calls this in a job with a `device_id`. The group is connected already."""

    def perform_nocolor_split(self, _device: torch.device | None) -> None:
        """PyTorch calls this on the ranks that a new group leaves out. They have no part in forming it."""

    def _call_shorthand(
        self, name: str, _options_type: type[Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Work:
        # The base class fills in the rest, and then calls the method again.
        work: Work = getattr(c10d.Backend, name)(self, *arguments, **keywords)
        return work

    def _subgroup(self, ranks: list[int], store: dist.Store, timeout: timedelta, name: str) -> GroupSpec:
        global_ranks = self._spec.global_ranks or range(self._spec.size)
        members = [global_ranks[rank] for rank in ranks]
        return GroupSpec(store, ranks.index(self._spec.rank), len(ranks), timeout, name, members)

    def _check_handles(self, handles: list[str]) -> None:
        if foreign := [handle for handle in handles if not handle.startswith("troupe:")]:
            raise ValueError(f"reconfigure: these handles are not from Troupe's backend: {foreign}")
        if len(set(handles)) != len(handles):
            raise ValueError("reconfigure: a handle is listed twice")
        if self._handle not in handles:
            raise ValueError("reconfigure: this rank's own handle is not among the handles")

    def _new_options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options(self.backend_name)

    def _abandon_group(self) -> None:
        """Leaves without waiting for the other ranks, since some may be frozen."""
        if self._group:
            self._cancel_leaving()
            self._group.abandon()
            self._group = None

    def _set_global_ranks(self, global_ranks: list[int]) -> None:
        """Keeps errors right, and also `get_process_group_ranks` and its like."""
        self._spec.global_ranks = self.joined_group().global_ranks = global_ranks
        self._options.global_ranks_in_group = global_ranks
        mappings = distributed_c10d._world.pg_group_ranks
        for group in [group for group in mappings if served_by(group) is self]:
            mappings[group] = self.rank_mapping()

    def rank_mapping(self) -> dict[int, int]:
        """Maps each member's global rank to its rank in the group."""
        return {member: rank for rank, member in enumerate(self._spec.global_ranks or range(self._spec.size))}
