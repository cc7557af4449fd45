"""Everything that differs between releases of PyTorch, or that depends on its private names."""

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

    # The base class gets the following from its C++ backends, which a Python group does not have.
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
    """Stops PyTorch 2.16 from attaching its flight recorder, which fails on a Python group."""
    getattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add(backend)


def mark_complex_views() -> None:
    """Makes torch.distributed mark its views of complex tensors. The rest of PyTorch is unaffected."""
    if vars(distributed_c10d)["torch"] is torch:
        vars(distributed_c10d)["torch"] = marking_torch()


def backends_asked_for() -> dict[str, str]:
    """Returns the backend that the program named for each device, in the group that is being created.

    PyTorch does not pass this to a backend, so it is read from the caller's stack frame. It must be checked,
    because a Python group would silently replace the backends of all devices.
    """
    frame = sys._getframe()
    while frame.f_back and "backend_config" not in frame.f_locals:
        frame = frame.f_back
    return dict(frame.f_locals["backend_config"].get_device_backend_map())


def replace_backend(old: str, new: str) -> None:
    """Makes new groups use `new` for `old`, by wrapping the one function that creates every group."""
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
