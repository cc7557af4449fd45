"""All that differs between releases of PyTorch, and all that leans on its private names."""

# PyTorch's stubs give the arguments other names.
# mypy: disable-error-code="assignment"

import functools
import inspect
import sys
from types import SimpleNamespace
from typing import Any

import torch
from torch.distributed import distributed_c10d

from troupe.torch._complex import marking_torch
from troupe.torch._group import Group


class ProcessGroupTroupe(Group):
    # The names of these calls in PyTorch 2.10.
    _allgather_base = Group.all_gather_single
    allgather_into_tensor_coalesced = Group.all_gather_single_coalesced
    _reduce_scatter_base = Group.reduce_scatter_single
    reduce_scatter_tensor_coalesced = Group.reduce_scatter_single_coalesced
    alltoall_base = Group.all_to_all_single

    # The base class keeps the rest in its C++ backends, and a Python group has none.
    _name = ""

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def getGroupName(self) -> str:
        return self._name

    group_name = property(getGroupName)

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        if device.type != "cpu":
            raise RuntimeError(f"Troupe supports only dense CPU tensors, not {device}")
        return SimpleNamespace(supports_coalescing=False, supports_splitting=False)


def skip_flight_recorder(backend: str) -> None:
    """PyTorch 2.16 attaches one to the groups of any backend not in this set, and fails on a Python group."""
    getattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add(backend)


def mark_complex_views() -> None:
    """Only this one module of PyTorch's gets another `view_as_real`, which returns the same views."""
    if vars(distributed_c10d)["torch"] is torch:
        vars(distributed_c10d)["torch"] = marking_torch()


def backends_asked_for() -> dict[str, str]:
    """By device, for the group that is being made. A Python group would silently stand in for them all."""
    frame = sys._getframe()
    while frame.f_back and "backend_config" not in frame.f_locals:
        frame = frame.f_back
    return dict(frame.f_locals["backend_config"].get_device_backend_map())


def replace_backend(old: str, new: str) -> None:
    """Every way to make a group passes through one function, however the program imported it."""
    make_group = inspect.unwrap(distributed_c10d._new_process_group_helper)
    signature = inspect.signature(make_group)

    @functools.wraps(make_group)
    def renaming(*arguments: Any, **options: Any) -> Any:
        call = signature.bind(*arguments, **options)
        backends = distributed_c10d.BackendConfig(call.arguments["backend"]).get_device_backend_map()
        if backends.get("cpu") == old and set(backends.values()) == {old}:
            call.arguments["backend"] = new
        return make_group(*call.args, **call.kwargs)

    distributed_c10d._new_process_group_helper = renaming
