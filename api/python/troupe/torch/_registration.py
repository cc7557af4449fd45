"""Registers the backend with torch.distributed, and creates one for each new group."""

from typing import Any

import torch
import torch.distributed as dist

from troupe.torch._adapter import ProcessGroupTroupe
from troupe.torch._backend import TroupeBackend
from troupe.torch._group import GroupSpec

# From this release on, Python can subclass a backend.
HAS_PYTHON_BACKENDS = torch.__version__ >= "2.14"


def register() -> None:
    # The devices are Gloo's. A job that is bound to a GPU asks every new group for that device's backend.
    devices = dist.Backend.backend_capability["gloo"]
    dist.Backend.register_backend("troupe", _create, extended_api=True, devices=devices)


def spec_from(options: Any) -> GroupSpec:
    """Converts the options that PyTorch passes to the creator of a backend."""
    description = getattr(options, "group_desc", "")
    name = options.group_id if description in ("", "undefined") else description
    return GroupSpec(
        options.store,
        options.group_rank,
        options.group_size,
        options.timeout,
        name,
        options.global_ranks_in_group,
    )


def _create(options: Any, _backend_options: object) -> TroupeBackend | ProcessGroupTroupe:
    if HAS_PYTHON_BACKENDS:
        return TroupeBackend(spec_from(options), join=not options.enable_reconfigure)
    return ProcessGroupTroupe(spec_from(options))
