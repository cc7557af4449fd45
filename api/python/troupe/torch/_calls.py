"""The methods through which PyTorch makes its calls, which the backend and the adapter share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NoReturn

import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.cuda import is_initialized as is_cuda_initialized

from troupe import Error, ErrorCode
from troupe._native import TensorBuffers
from troupe.torch import _collectives
from troupe.torch._cuda import gpu_of
from troupe.torch._group import Group, GroupSpec
from troupe.torch._leaving import leave_at_exit
from troupe.torch._refusals import start_placeholder
from troupe.torch._tensors import RULES, copier, only
from troupe.torch._watchdog import watchdog
from troupe.torch._work import RecvWork, SendWork, Work


def _collective(start: Callable[..., Work], options_type: type[Any]) -> Callable[..., Work]:
    """Makes a method out of a function of `_collectives`, whose last argument is an `options_type`."""

    def method(self: Calls, *arguments: Any, **keywords: Any) -> Work:
        if not arguments or type(arguments[-1]) is not options_type:
            return self._call_shorthand(start.__name__, options_type, arguments, keywords)
        options, group = arguments[-1], self._next_call()
        # PyTorch marks an unset timeout as negative.
        timeout = options.timeout.total_seconds()
        if timeout <= 0:
            timeout = group.timeout
        try:
            if is_cuda_initialized() and (gpu := gpu_of(arguments)):
                with group.gpu_stream.after_current_work(gpu, timeout) as buffers:
                    work = start(group, buffers, timeout, *arguments)
            else:
                work = start(group, TensorBuffers(RULES), timeout, *arguments)
        except Exception as error:
            _refuse_collective(group, error)
        if options.asyncOp:
            watchdog.watch(group)
        else:
            # The caller is about to wait, and for a finished call the flight recorder needs no new future.
            work.wait()
        return work

    return method


class Calls:
    """The calls of a backend. The method names and their arguments are PyTorch's."""

    # None until a group that was created for reconfiguring has been reconfigured.
    _group: Group | None = None

    def _join(self, spec: GroupSpec) -> None:
        self._group = Group(spec)
        self._cancel_leaving = leave_at_exit(self, self._group)
        watchdog.start()

    def joined_group(self) -> Group:
        if self._group is None:
            raise dist.DistBackendError("the group has no members yet. Reconfigure it before making a call")
        return self._group

    def _next_call(self) -> Group:
        """Counts a call, and returns the group to make it on."""
        group = self.joined_group()
        group.sequence_number += 1
        return group

    def _call_shorthand(
        self, name: str, options_type: type[Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Work:
        """Makes a call that lacks its options, or has a form such as `allreduce(tensor, op)`."""
        raise NotImplementedError

    barrier = _collective(_collectives.barrier, c10d.BarrierOptions)
    broadcast = _collective(_collectives.broadcast, c10d.BroadcastOptions)
    allreduce = _collective(_collectives.allreduce, c10d.AllreduceOptions)
    allreduce_coalesced = _collective(_collectives.allreduce_coalesced, c10d.AllreduceCoalescedOptions)
    reduce = _collective(_collectives.reduce, c10d.ReduceOptions)
    allgather = _collective(_collectives.allgather, c10d.AllgatherOptions)
    allgather_coalesced = _collective(_collectives.allgather_coalesced, c10d.AllgatherOptions)
    all_gather_single = _collective(_collectives.all_gather_single, c10d.AllgatherOptions)
    all_gather_single_coalesced = _collective(_collectives.all_gather_single_coalesced, c10d.AllgatherOptions)
    gather = _collective(_collectives.gather, c10d.GatherOptions)
    gather_single = _collective(_collectives.gather_single, c10d.GatherOptions)
    scatter = _collective(_collectives.scatter, c10d.ScatterOptions)
    reduce_scatter = _collective(_collectives.reduce_scatter, c10d.ReduceScatterOptions)
    reduce_scatter_single = _collective(_collectives.reduce_scatter_single, c10d.ReduceScatterOptions)
    reduce_scatter_single_coalesced = _collective(
        _collectives.reduce_scatter_single_coalesced, c10d.ReduceScatterOptions
    )
    alltoall = _collective(_collectives.alltoall, c10d.AllToAllOptions)
    all_to_all_single = _collective(_collectives.all_to_all_single, c10d.AllToAllOptions)
    allreduce_sparse = allreduce

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """`timeout` is a timedelta, or PyTorch's options. Any barrier's error names all the late ranks."""
        options = c10d.BarrierOptions()
        if timeout is not None:
            options.timeout = timeout if isinstance(timeout, timedelta) else timeout.timeout
        self.barrier(options).wait()

    # Messages copy a CUDA tensor through host memory. A receive on a stream would hold up the copy for a
    # later send, and programs post receives first.

    def send(self, tensors: list[Tensor], dstRank: int, tag: int = 0) -> Work:
        group = self._next_call()
        try:
            buffer = TensorBuffers(RULES).source(only(tensors))
            work = SendWork(group, [group.world.send(buffer, dstRank, tag, timeout=float("inf"))], tensors)
        except Exception as error:
            _refuse_message(group, error, dstRank)
        work.peer = dstRank
        watchdog.watch(group)
        return work

    def recv(self, tensors: list[Tensor], srcRank: int | None, tag: int = 0) -> Work:
        group, buffers = self._next_call(), TensorBuffers(RULES)
        try:
            # A shorter message leaves the rest of the tensor as it was.
            future = group.world.recv(buffers.target(only(tensors), True), srcRank, tag)
        except Exception as error:
            _refuse_message(group, error, srcRank)
        work = RecvWork(group, [future], tensors, copier(buffers))
        work.peer = srcRank
        watchdog.watch(group)
        return work

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    def _get_sequence_number_for_group(self) -> int:
        return self._group.sequence_number if self._group else 0

    def _set_sequence_number_for_group(self) -> None:
        """As in Gloo, the numbers start at 0 on every rank, so there is nothing to agree on."""

    def set_timeout(self, timeout: timedelta) -> None:
        self.joined_group().timeout = timeout.total_seconds()

    def abort(self) -> None:
        if self._group:
            self._group.world.abort()

    def shutdown(self) -> None:
        if self._group:
            self._group.close()


def _refuse_collective(group: Group, error: Exception) -> NoReturn:
    if isinstance(error, Error) and error.code != ErrorCode.invalid_argument:
        raise group.explain(error) from None
    group.refusals.post(error)
    # The call fails at once if the group is closed, and then no peer waits for this rank.
    with contextlib.suppress(Error):
        Work(group, [start_placeholder(group.world, group.timeout)], [])
        watchdog.watch(group)
    raise error


def _refuse_message(group: Group, error: Exception, peer: int | None) -> NoReturn:
    """A placeholder would stay in the way of the next message, so this aborts the group instead."""
    if isinstance(error, Error) and error.code != ErrorCode.invalid_argument:
        raise group.explain(error) from None
    if peer is None or (peer != group.rank and peer in range(group.size)):
        group.refusals.post(error)
        group.world.abort()
    raise error
