"""Dispatcher kernels for the tensors that PyTorch would not otherwise pass to a backend unchanged."""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_map_only

from troupe.torch._access import served_by

_COPIES = ["broadcast_", "_allgather_base_", "alltoall_base_", "recv_", "recv_any_source_"]
_OTHER_WRITERS = [
    "allreduce_",
    "allreduce_coalesced_",
    "reduce_",
    "allgather_",
    "allgather_coalesced_",
    "allgather_into_tensor_coalesced_",
    "gather_",
    "scatter_",
    "reduce_scatter_",
    "_reduce_scatter_base_",
    "reduce_scatter_tensor_coalesced_",
    "alltoall_",
]


@functools.cache
def register_kernels() -> torch.library.Library:
    """The cache keeps the library, and so its kernels, alive."""
    library = torch.library.Library("c10d", "IMPL")
    # The dispatcher has no kernels for quantized tensors.
    for name in ["send", *_COPIES]:
        redispatch = getattr(torch.ops.c10d, name).default.redispatch
        library.impl(name, functools.partial(redispatch, DispatchKeySet(DispatchKey.CPU)), "QuantizedCPU")
    for name in _COPIES + _OTHER_WRITERS:
        for key in (DispatchKey.Conjugate, DispatchKey.Negative):
            kernel = functools.partial(_pass_lazy_views, getattr(torch.ops.c10d, name).default, key)
            library.impl(name, kernel, key.name, with_keyset=True)
    return library


def _pass_lazy_views(operator: Any, key: DispatchKey, keys: DispatchKeySet, *arguments: Any) -> Any:
    """PyTorch replaces a lazily conjugated or negated tensor with a copy, so that the result is lost.

    Troupe gets the tensor itself. Other backends still get the copy.
    """
    group = next(each for each in arguments if isinstance(each, torch.ScriptObject))
    if not served_by(dist.ProcessGroup.unbox(group)):
        resolve = Tensor.resolve_conj if key == DispatchKey.Conjugate else Tensor.resolve_neg
        arguments = tree_map_only(Tensor, resolve, arguments)
    return operator.redispatch(keys.remove(key), *arguments)
