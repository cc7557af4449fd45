"""Registers the backend."""

from typing import Any

import torch.distributed as dist

from troupe.torch import _versions
from troupe.torch._group import NAME
from troupe.torch._meeting import meet


def register() -> None:
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])
    _versions.skip_flight_recorder(NAME)


def replace_gloo() -> None:
    """From now on, this process's new groups use Troupe where they would have used Gloo alone."""
    _versions.replace_backend("gloo", NAME)


def _create(wish: Any, _options: object) -> dist.ProcessGroup:
    backends = _versions.backends_asked_for()
    if backends != {"cpu": NAME}:
        asked = ",".join(f"{device}:{backend}" for device, backend in backends.items())
        raise ValueError(
            f'Troupe does not support the backend string "{asked}": it serves the CPU alone, and cannot '
            'share a group. Make a second one with new_group(backend="troupe")'
        )
    _versions.mark_complex_views()
    world = meet(wish.store, wish.group_rank, wish.group_size, wish.timeout)
    return _versions.ProcessGroupTroupe(world, wish.timeout, wish.global_ranks_in_group)
