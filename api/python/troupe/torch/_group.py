"""The process group, which implements each of torch.distributed's calls on a troupe.Communicator."""

# The base class also has shorthands for one tensor, which torch.distributed does not use.
# mypy: disable-error-code="override"

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch.distributed as dist
from torch import Tensor

from troupe import Communicator, Future
from troupe.torch._leaving import PendingCalls, leave, leave_at_exit
from troupe.torch._tensors import (
    Copies,
    counts,
    joined_source,
    joined_target,
    only,
    operator,
    row_counts,
    source,
    target,
)
from troupe.torch._work import BarrierWork, RecvWork, Work

NAME = "troupe"

Tensors = list[Tensor]


class Group(dist.ProcessGroup):
    """A PyTorch process group. Each method starts its calls, and returns a `Work` to wait for them.

    The parameter `opts` must keep that name, because PyTorch passes a call's options by keyword.
    """

    def __init__(self, world: Communicator, timeout: timedelta, global_ranks: list[int]) -> None:
        super().__init__(world.rank, world.size)  # type: ignore[call-arg]
        self._world = world
        self._timeout = timeout.total_seconds()
        self._global_ranks = global_ranks
        # An ordered set of the collectives whose outputs are still in staging tensors, oldest first.
        self._uncopied: dict[Work, None] = {}
        self._pending = PendingCalls()
        leave_at_exit(self, world, self._pending)

    def barrier(self, opts: Any = None) -> Work:
        future = self._world.barrier(timeout=self._timeout_of(opts))
        self._pending.add_collectives([future])
        work = BarrierWork([future], [], self._global_ranks)
        work.earlier = list(self._uncopied)
        return work

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, root = only(tensors), _root(opts)
        copies: Copies = []
        buffer = source(tensor) if root == self._world.rank else target(tensor, copies)
        return self._work(
            [self._world.broadcast(buffer, root, timeout=self._timeout_of(opts))], tensors, copies
        )

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor = only(tensors)
        copies: Copies = []
        buffer = target(tensor, copies, read=True)
        future = self._world.all_reduce(
            buffer, buffer, operator(opts, tensor), timeout=self._timeout_of(opts)
        )
        return self._work([future], tensors, copies)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        copies: Copies = []
        calls = [(target(tensor, copies, read=True), operator(opts, tensor)) for tensor in _nonempty(tensors)]
        limit = self._timeout_of(opts)
        futures = [self._world.all_reduce(buffer, buffer, op, timeout=limit) for buffer, op in calls]
        return self._work(futures, tensors, copies)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, root = only(tensors), _root(opts)
        copies: Copies = []
        out = target(tensor, copies, read=True) if root == self._world.rank else None
        future = self._world.reduce(
            out or source(tensor), out, root, operator(opts, tensor), timeout=self._timeout_of(opts)
        )
        return self._work([future], tensors, copies)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self._gather_into_lists([self._one_per_rank(only(outputs))], [only(inputs)], opts)

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        """`outputs` has a list for each rank, with a tensor for each of `inputs`."""
        by_input = [list(parts) for parts in zip(*self._one_per_rank(outputs), strict=True)]
        return self._gather_into_lists(by_input, inputs, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        copies: Copies = []
        calls = [
            (source(part), target(whole, copies))
            for part, whole in zip(_nonempty(inputs), outputs, strict=True)
        ]
        limit = self._timeout_of(opts)
        return self._work([self._world.all_gather(*call, timeout=limit) for call in calls], outputs, copies)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        tensor, root = only(inputs), _root(opts)
        copies: Copies = []
        parts = self._sized_like(only(outputs), tensor) if root == self._world.rank else []
        out = joined_target(parts, tensor, copies) if parts else None
        return self._work(
            [self._world.gather(source(tensor), out, root, timeout=self._timeout_of(opts))], parts, copies
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        copies: Copies = []
        root = _root(opts)
        out = target(output, copies) if root == self._world.rank else None
        return self._work(
            [self._world.gather(source(input), out, root, timeout=self._timeout_of(opts))], [output], copies
        )

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        tensor, root = only(outputs), _root(opts)
        copies: Copies = []
        whole = (
            joined_source(self._sized_like(only(inputs), tensor), tensor)
            if root == self._world.rank
            else None
        )
        future = self._world.scatter(whole, target(tensor, copies), root, timeout=self._timeout_of(opts))
        return self._work([future], outputs, copies)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        tensor, parts = only(outputs), self._one_per_rank(only(inputs))
        copies: Copies = []
        whole, out = joined_source(parts, tensor), target(tensor, copies)
        op = operator(opts, tensor)
        future = self._world.reduce_scatterv(whole, out, counts(parts), op, timeout=self._timeout_of(opts))
        return self._work([future], outputs, copies)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        copies: Copies = []
        calls = [
            (source(whole), target(part, copies), operator(opts, whole))
            for whole, part in zip(_nonempty(inputs), outputs, strict=True)
        ]
        limit = self._timeout_of(opts)
        return self._work(
            [self._world.reduce_scatter(*call, timeout=limit) for call in calls], outputs, copies
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        sent, received = counts(self._one_per_rank(inputs)), counts(self._one_per_rank(outputs))
        copies: Copies = []
        whole, out = joined_source(inputs, inputs[0]), joined_target(outputs, inputs[0], copies)
        future = self._world.all_to_allv(whole, out, sent, received, timeout=self._timeout_of(opts))
        return self._work([future], outputs, copies)

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        # Some ranks may give split sizes and others not, so always use the call that takes counts.
        sent = row_counts(input, input_rows, self._world.size)
        received = row_counts(output, output_rows, self._world.size)
        copies: Copies = []
        future = self._world.all_to_allv(
            source(input), target(output, copies), sent, received, timeout=self._timeout_of(opts)
        )
        return self._work([future], [output], copies)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        future = self._world.send(source(only(tensors)), peer, tag, timeout=self._timeout)
        self._pending.add_send(future)
        return Work([future], tensors, self._global_ranks)

    def recv(self, tensors: Tensors, peer: int | None, tag: int = 0) -> Work:
        copies: Copies = []
        # A shorter message leaves the rest of the tensor as it was.
        future = self._world.recv(target(only(tensors), copies, read=True), peer, tag)
        work = RecvWork([future], tensors, self._global_ranks)
        work.expect(peer, self._timeout)
        if copies:
            work.defer_copies(copies, {})
        return work

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, *_arguments: object, **_options: object) -> NoReturn:
        raise NotImplementedError(
            "Troupe does not support monitored_barrier. Use barrier, whose error names the rank that is late"
        )

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def abort(self) -> None:
        self._world.abort()

    def shutdown(self) -> None:
        leave(self._world)
        self._copy_finished_outputs()

    def getBackendName(self) -> str:
        return NAME

    def _gather_into_lists(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work:
        copies: Copies = []
        calls = [
            (source(tensor), joined_target(parts, tensor, copies), counts(parts))
            for tensor, parts in zip(_nonempty(inputs), outputs, strict=True)
        ]
        limit = self._timeout_of(opts)
        futures = [self._world.all_gatherv(*call, timeout=limit) for call in calls]
        return self._work(futures, [tensor for tensor, _ in copies], copies)

    def _work(self, futures: Sequence[Future[None]], outputs: Tensors, copies: Copies) -> Work:
        self._pending.add_collectives(futures)
        work = Work(futures, outputs, self._global_ranks)
        if copies:
            self._copy_finished_outputs()
            work.defer_copies(copies, self._uncopied)
        return work

    def _copy_finished_outputs(self) -> None:
        """Copies back the outputs of finished collectives that nobody has waited for."""
        for work in list(self._uncopied):
            if not work.is_completed():
                break

    def _timeout_of(self, opts: Any) -> float:
        """Returns the call's timeout in seconds, or the group's. PyTorch marks an unset one as negative."""
        own: float = 0 if opts is None else opts.timeout.total_seconds()
        return own if own > 0 else self._timeout

    def _one_per_rank(self, parts: list[Any]) -> list[Any]:
        if len(parts) != self._world.size:
            raise ValueError(f"the list has {len(parts)} entries, but there are {self._world.size} ranks")
        return parts

    def _sized_like(self, parts: Tensors, tensor: Tensor) -> Tensors:
        if set(counts(self._one_per_rank(parts))) != {tensor.numel()}:
            raise ValueError(
                f"the list's tensors have {counts(parts)} elements, but each needs {tensor.numel()}"
            )
        return parts


def _root(opts: Any) -> int:
    return 0 if opts is None else int(opts.rootRank)


def _nonempty(tensors: Tensors) -> Tensors:
    if not tensors:
        raise ValueError("the list of tensors is empty")
    return tensors
