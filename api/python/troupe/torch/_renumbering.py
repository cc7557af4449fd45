"""Changes the rank and the size that PyTorch's C++ code reads from a backend.

A reconfigured backend must change them, or DistributedDataParallel would divide its gradients by the old
size. C++ backends assign to two protected fields, for which Python has neither a setter nor an override. So
this module finds the fields in a backend whose numbers it knows, and writes them in place.
"""

import ctypes
import struct

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend

from troupe.torch._access import custom_group_with

_FIELDS = struct.Struct("ii")
# A backend is several times as large as this, and the fields come just after its reference counts.
_BYTES_TO_SEARCH = 64


def renumber(backend: Backend, rank: int, size: int) -> None:
    old = _FIELDS.pack(Backend.rank(backend), Backend.size(backend))
    fields = _address_of(backend) + _offset_of_fields()
    if ctypes.string_at(fields, _FIELDS.size) != old:
        raise RuntimeError(f"Troupe cannot reconfigure a group in PyTorch {torch.__version__}")
    ctypes.memmove(fields, _FIELDS.pack(rank, size), _FIELDS.size)


def _offset_of_fields() -> int:
    numbers = 0x1234567, 0x7654321
    sample = Backend(*numbers)
    return max(ctypes.string_at(_address_of(sample), _BYTES_TO_SEARCH).find(_FIELDS.pack(*numbers)), 0)


def _address_of(backend: Backend) -> int:
    """Only a process group can tell a backend's address, so this puts the backend in a temporary one."""
    return int(custom_group_with(backend)._backend_id(dist.ProcessGroup.BackendType.CUSTOM))
