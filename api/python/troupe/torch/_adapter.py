"""The process group for PyTorch 2.10 to 2.13, in which Python cannot subclass a backend.

It replaces the whole group, so its calls do not go through PyTorch's dispatcher.
"""

# The base class declares these methods with overloads and with other types of Work.
# mypy: disable-error-code="misc, override, assignment"

import sys
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from troupe.torch import _patches
from troupe.torch._calls import Calls
from troupe.torch._group import Group, GroupSpec
from troupe.torch._work import Work

_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE


class ProcessGroupTroupe(Calls, dist.ProcessGroup):
    # The names of these calls before PyTorch 2.13.
    _allgather_base = Calls.all_gather_single
    allgather_into_tensor_coalesced = Calls.all_gather_single_coalesced
    _reduce_scatter_base = Calls.reduce_scatter_single
    reduce_scatter_tensor_coalesced = Calls.reduce_scatter_single_coalesced
    alltoall_base = Calls.all_to_all_single

    def __init__(self, spec: GroupSpec) -> None:
        dist.ProcessGroup.__init__(self, spec.rank, spec.size)
        self._store = spec.store
        _refuse_mixed_backends()
        _patches.apply_for_adapter()
        self._join(spec)

    def _next_call(self) -> Group:
        if _is_tracing():
            raise RuntimeError(
                f"a call of torch.distributed cannot be traced on Troupe in PyTorch {torch.__version__}, and "
                "the graph would lack it. Use PyTorch 2.14 or later, or the functional collectives"
            )
        return Calls._next_call(self)

    def _call_shorthand(
        self, name: str, options_type: type[Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Work:
        argument_type = Tensor if name.endswith("_single") else list
        lacks_only_options = all(isinstance(argument, argument_type | list) for argument in arguments)
        if lacks_only_options and set(keywords) <= {"opts"}:
            work: Work = getattr(self, name)(*arguments, keywords.get("opts") or options_type())
        else:
            # The base class fills in the rest, and then calls the method again.
            work = getattr(dist.ProcessGroup, name)(self, *arguments, **keywords)
        return work

    def getBackendName(self) -> str:
        return "troupe"

    def get_group_store(self) -> dist.Store:
        return self._store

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

    def _get_backend(self, _device: torch.device) -> Any:
        return SimpleNamespace(supports_coalescing=False, supports_splitting=False, supports_shrinking=False)


def _is_tracing() -> bool:
    return bool(
        torch._C._get_dispatch_mode(_PROXY_MODE)
        or torch._C._get_dispatch_mode(_FAKE_MODE)
        or torch._ops._get_dispatch_mode_pre_dispatch(_PROXY_MODE)
        or torch._C._is_tracing()
    )


def _refuse_mixed_backends() -> None:
    """A Python group would silently replace the other devices' backends too.

    PyTorch does not tell a backend what else the program asked for, so that is read from the caller's frame.
    """
    frame = sys._getframe()
    while frame.f_back and "backend_config" not in frame.f_locals:
        frame = frame.f_back
    config = frame.f_locals["backend_config"]
    if len(set(config.get_device_backend_map().values())) > 1:
        raise ValueError(
            f'the backend string "{config}" needs PyTorch 2.14 or later. In {torch.__version__}, make a '
            'second group with new_group(backend="troupe")'
        )
