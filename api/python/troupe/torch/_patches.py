"""The changes that Troupe makes to PyTorch, when a process creates its first Troupe group.

Each makes up for something that only a backend written in C++ can do. None affects other backends' results.
"""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from troupe.torch._access import served_by
from troupe.torch._complex import mark_complex_views
from troupe.torch._work import work_inside

# What `Work._get_op_type` returns for PyTorch's wrapper of a Python work.
_UNKNOWN_OPERATION = 100


@functools.cache
def apply_for_adapter() -> None:
    mark_complex_views()
    _use_python_fp16_hook()


@functools.cache
def apply_for_backend() -> None:
    apply_for_adapter()
    _accept_quantized_tensors()
    # PyTorch's wrapper answers these itself, as if the call were running for ever and could not fail.
    unforwarded = ["is_success", "exception"]
    if torch.__version__ < "2.16":
        unforwarded += ["is_completed", "result", "source_rank", "_source_rank"]
    for name in unforwarded:
        _forward_to_python_work(name)


def _forward_to_python_work(name: str) -> None:
    original = getattr(dist.Work, name)

    def forwarding(work: Any) -> Any:
        may_be_wrapper = type(work) is dist.Work and int(work._get_op_type()) == _UNKNOWN_OPERATION
        inside = work_inside(work) if may_be_wrapper else None
        return getattr(inside, name)() if inside else original(work)

    setattr(dist.Work, name, forwarding)


def _use_python_fp16_hook() -> None:
    """The built-in hook needs a kind of future that Python cannot make. The Python hook does the same sums."""
    original = DistributedDataParallel._register_builtin_comm_hook

    @functools.wraps(original)
    def register(replica: Any, kind: Any) -> None:
        if kind == dist.BuiltinCommHookType.FP16_COMPRESS and served_by(replica.process_group):
            replica.register_comm_hook(replica.process_group, fp16_compress_hook)
        else:
            original(replica, kind)

    DistributedDataParallel._register_builtin_comm_hook = register  # type: ignore[method-assign]


@functools.cache
def _accept_quantized_tensors() -> torch.library.Library:
    """The dispatcher has no kernels for them. The cache keeps the library, and so these kernels, alive."""
    library = torch.library.Library("c10d", "IMPL", "QuantizedCPU")  # type: ignore[no-untyped-call]
    cpu = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    for name in ("send", "recv_", "recv_any_source_", "broadcast_", "_allgather_base_", "alltoall_base_"):
        library.impl(name, functools.partial(getattr(torch.ops.c10d, name).default.redispatch, cpu))
    return library
