"""Registers the backend with torch.distributed, and creates its process groups."""

from typing import Any

import torch.distributed as dist

from troupe.torch import _compat
from troupe.torch._group import NAME
from troupe.torch._rendezvous import rendezvous


def register() -> None:
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])
    _compat.skip_flight_recorder(NAME)


def replace_gloo() -> None:
    """Makes every later group of this process use Troupe if it would have used only Gloo."""
    _compat.replace_backend("gloo", NAME)


def _create(group_options: Any, _options: object) -> dist.ProcessGroup:
    backends = _compat.backends_asked_for()
    if backends != {"cpu": NAME}:
        asked = ",".join(f"{device}:{backend}" for device, backend in backends.items())
        raise ValueError(
            f'Troupe does not support the backend string "{asked}": it serves the CPU alone, and cannot '
            'share a group. Make a second one with new_group(backend="troupe")'
        )
    _compat.mark_complex_views()
    world = rendezvous(
        group_options.store, group_options.group_rank, group_options.group_size, group_options.timeout
    )
    return _compat.ProcessGroupTroupe(world, group_options.timeout, group_options.global_ranks_in_group)
