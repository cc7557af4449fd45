"""The public functions that reach from a process group to Troupe."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from troupe import Communicator, Error
from troupe.torch._calls import Calls
from troupe.torch._group import Group


def communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """Returns the communicator that serves a group's CPU tensors. The default is the default group.

    Raises ValueError if another backend serves them.
    """
    return _group_behind(group).world


def symmetric_empty(
    shape: int | Sequence[int], *, dtype: torch.dtype | None = None, group: dist.ProcessGroup | None = None
) -> Tensor:
    """Returns a tensor in memory that the group's ranks on this host can reach directly.

    The group's collectives copy less with such a tensor. This is a collective: every rank passes the same
    shape and dtype.
    """
    troupe_group = _group_behind(group)
    like = torch.empty(shape if isinstance(shape, Sequence) else [shape], dtype=dtype, device="meta")
    size = math.prod(like.shape) * like.itemsize
    try:
        # PyTorch cannot wrap an empty buffer.
        window = troupe_group.world.allocate(max(size, 1), timeout=troupe_group.timeout).result()
    except Error as error:
        raise troupe_group.explain(error) from None
    return torch.frombuffer(window, dtype=torch.uint8)[:size].view(like.dtype).view(like.shape).detach()


def served_by(group: Any) -> Calls | None:
    """Returns Troupe's backend for a group's CPU tensors, or None if the group has another.

    `group` may also be a backend.
    """
    if not isinstance(group, Calls) and torch.device("cpu") in getattr(group, "_device_types", []):
        group = group._get_backend(torch.device("cpu"))
    # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps the backend in another, which checks its calls.
    group = getattr(group, "wrapped_pg", group)
    return group if isinstance(group, Calls) else None


def custom_group_with(backend: Any) -> dist.ProcessGroup:
    """Returns a group of the type CUSTOM that shares `backend`, and that torch.distributed does not know."""
    group = dist.ProcessGroup(dist.HashStore(), backend.rank(), backend.size())
    # Registering a backend binds it to the group's device.
    group.bound_device_id = backend.bound_device_id
    group._set_default_backend(dist.ProcessGroup.BackendType.CUSTOM)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.CUSTOM, backend)
    return group


def _group_behind(group: dist.ProcessGroup | None) -> Group:
    backend = served_by(group or dist.distributed_c10d._get_default_group())
    if backend is None:
        raise ValueError("Troupe does not serve this process group, or this rank is not in the group")
    return backend.joined_group()
