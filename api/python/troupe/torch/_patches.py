"""The changes that Troupe makes to PyTorch, when a process creates its first Troupe group.

Each makes up for something that PyTorch does only for its own backends. None affects other backends' results.
"""

import functools
import sys
import weakref
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from troupe.torch._access import custom_group_with, served_by
from troupe.torch._complex import mark_complex_views
from troupe.torch._kernels import register_kernels
from troupe.torch._work import work_inside

# What `Work._get_op_type` returns for PyTorch's wrapper of a Python work.
_UNKNOWN_OPERATION = 100

# A flight recorder stops when its handle is dropped.
_recorders: weakref.WeakKeyDictionary[dist.ProcessGroup, object] = weakref.WeakKeyDictionary()


@functools.cache
def apply_for_adapter() -> None:
    _apply_for_every_release()
    _allow_monitored_barrier()


@functools.cache
def apply_for_backend() -> None:
    _apply_for_every_release()
    register_kernels()
    _hide_gloos_name_from_ddp()
    _correct_ranks_of_shrunk_groups()
    _attach_flight_recorder()
    # PyTorch's wrapper answers these itself, as if the call were running for ever and could not fail.
    unforwarded = ["is_success", "exception"]
    if torch.__version__ < "2.16":
        _skip_splits_without_this_rank()
        unforwarded += ["is_completed", "result", "source_rank", "_source_rank"]
    for name in unforwarded:
        _forward_to_python_work(name)


def _apply_for_every_release() -> None:
    mark_complex_views()
    _keep_float8_in_broadcasts()
    _use_python_fp16_hook()


def _allow_monitored_barrier() -> None:
    """Older releases refuse the call for any backend that is not named "gloo"."""
    original = dist.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        if backend := served_by(group or dist.group.WORLD):
            backend.monitored_barrier(timedelta(seconds=timeout) if isinstance(timeout, float) else timeout)
        else:
            original(group, timeout, wait_all_ranks)

    for module in (dist, distributed_c10d):
        vars(module)["monitored_barrier"] = monitored_barrier


def _forward_to_python_work(name: str) -> None:
    original = getattr(dist.Work, name)

    def forwarding(work: Any) -> Any:
        may_be_wrapper = int(work._get_op_type()) == _UNKNOWN_OPERATION and type(work) is dist.Work
        inside = work_inside(work) if may_be_wrapper else None
        return getattr(inside, name)() if inside else original(work)

    setattr(dist.Work, name, forwarding)


def _keep_float8_in_broadcasts() -> None:
    """`broadcast` views 8-bit floats as bytes, which would hide that ranks have different types."""
    original = getattr(distributed_c10d, "_is_fp8", None)
    if original is None:
        return

    def must_view_as_bytes(tensor: torch.Tensor) -> bool:
        # PyTorch does not pass the group, so it is read from the caller's frame.
        return original(tensor) and not served_by(sys._getframe(1).f_locals.get("group"))

    vars(distributed_c10d)["_is_fp8"] = must_view_as_bytes


def _use_python_fp16_hook() -> None:
    """The built-in hook needs a kind of future that Python cannot make. The Python hook is equivalent."""
    original: Any = DistributedDataParallel._register_builtin_comm_hook

    @functools.wraps(original)
    def register(replica: Any, kind: Any) -> None:
        if kind == dist.BuiltinCommHookType.FP16_COMPRESS and served_by(replica.process_group):
            replica.register_comm_hook(replica.process_group, fp16_compress_hook)
        else:
            original(replica, kind)

    DistributedDataParallel._register_builtin_comm_hook = register  # type: ignore[method-assign]


def _hide_gloos_name_from_ddp() -> None:
    """DDP's logger casts the backend of any group named "gloo" to Gloo's C++ class, and would crash.

    PyTorch gives that name to every shrunk CPU group, as well as to the groups that Troupe has replaced. So
    the logger is set up with a stand-in group.
    """
    original: Any = DistributedDataParallel._ddp_init_helper

    @functools.wraps(original)
    def initialize(replica: Any, *arguments: Any, **keywords: Any) -> None:
        group = replica.process_group
        backends = (served_by(group._get_backend(device)) for device in group._device_types)
        backend = next(filter(None, backends), None)
        if backend is None or group.name() != "gloo":
            original(replica, *arguments, **keywords)
            return
        replica.process_group = custom_group_with(backend)
        try:
            original(replica, *arguments, **keywords)
        finally:
            replica.process_group = group
        replica.reducer._update_process_group(group)

    DistributedDataParallel._ddp_init_helper = initialize  # type: ignore[assignment, method-assign]


def _correct_ranks_of_shrunk_groups() -> None:
    """PyTorch removes the excluded group ranks from a list of global ranks, which can drop the wrong ones."""
    original = distributed_c10d._finalize_shrunk_group

    @functools.wraps(original)
    def finalize(info: Any, excluded: set[int], backend: Any, *flags: int) -> dist.ProcessGroup:
        if not served_by(backend):
            return original(info, excluded, backend, *flags)
        group = original(info, excluded, backend, *flags)
        distributed_c10d._world.pg_group_ranks[group] = backend.rank_mapping()
        _record_calls_of(group)
        return group

    distributed_c10d._finalize_shrunk_group = finalize  # type: ignore[assignment]


def _skip_splits_without_this_rank() -> None:
    """PyTorch crashes when a Python backend answers that a split leaves this rank out, so it must not ask."""
    original: Any = dist.ProcessGroup.split_group

    def split_group(group: dist.ProcessGroup, ranks: list[int], *arguments: Any, **keywords: Any) -> Any:
        devices = keywords.get("device_types") or group._device_types
        others = [device for device in devices if not served_by(group._get_backend(device))]
        if group.rank() not in ranks and others != devices:
            if not others:
                return None
            keywords["device_types"] = others
        return original(group, ranks, *arguments, **keywords)

    dist.ProcessGroup.split_group = split_group  # type: ignore[assignment, method-assign]


def _attach_flight_recorder() -> None:
    """PyTorch 2.14 expects each backend to record its own calls."""
    if hasattr(distributed_c10d, "_maybe_attach_flight_recorder"):
        return
    original: Any = vars(distributed_c10d)["_register_pg_in_world"]

    @functools.wraps(original)
    def register(pg: dist.ProcessGroup, *arguments: Any, **keywords: Any) -> None:
        original(pg, *arguments, **keywords)
        # A recorder sees all of a group's calls, so it would repeat another backend's own entries.
        if served_by(pg) and all(served_by(pg._get_backend(device)) for device in pg._device_types):
            _recorders[pg] = vars(c10d)["FlightRecorderHook"].attach(pg)

    vars(distributed_c10d)["_register_pg_in_world"] = register


def _record_calls_of(shrunk: dist.ProcessGroup) -> None:
    if attach := getattr(distributed_c10d, "_maybe_attach_flight_recorder", None):
        attach(
            shrunk,
            distributed_c10d.BackendConfig(dist.Backend("troupe")),
            dist.get_process_group_ranks(shrunk),
        )
