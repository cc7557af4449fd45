"""torch.distributed's collectives, as calls of a troupe.Communicator.

Each public function starts the collective that PyTorch knows by that name. It takes the group, the call's
buffers and its timeout in seconds, and then PyTorch's arguments. It prepares every buffer before it starts
any call, since a staging copy must be made before a call changes the tensor.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from troupe import Future, ReduceOp
from troupe._native import TensorBuffers
from troupe.torch import _sparse
from troupe.torch._group import Group
from troupe.torch._tensors import (
    copier,
    counts,
    joined_source,
    joined_target,
    nonempty,
    only,
    operator,
    row_counts,
    span_of,
)
from troupe.torch._work import MessageWork, Work

Tensors = list[Tensor]

# How a rank combines its own tensors, when it passes several to one all-reduce.
_LOCAL_REDUCTIONS: dict[ReduceOp, Callable[[Tensor, Tensor], Tensor]] = {
    ReduceOp.sum: torch.add,
    ReduceOp.prod: torch.mul,
    ReduceOp.min: torch.minimum,
    ReduceOp.max: torch.maximum,
    ReduceOp.bit_and: torch.bitwise_and,
    ReduceOp.bit_or: torch.bitwise_or,
    ReduceOp.bit_xor: torch.bitwise_xor,
}


def barrier(group: Group, _buffers: TensorBuffers, timeout: float, _options: Any) -> Work:
    # As in Gloo, a barrier also delivers the outputs of earlier collectives that nobody waited for.
    earlier = [work for work in list(group.pending) if not isinstance(work, MessageWork)]

    def finish_earlier() -> None:
        for work in earlier:
            work.is_completed()

    return Work(group, [group.world.barrier(timeout=timeout)], [], finish_earlier)


def broadcast(group: Group, buffers: TensorBuffers, timeout: float, tensors: Tensors, options: Any) -> Work:
    tensor, root = nonempty(tensors)[options.rootTensor], options.rootRank
    buffer = buffers.source(tensor) if root == group.rank else buffers.target(tensor)
    buffers.copies.extend((other, tensor) for other in _alike(tensors) if other is not tensor)
    return _work(group, buffers, [group.world.broadcast(buffer, root, timeout=timeout)], tensors)


def allreduce(group: Group, buffers: TensorBuffers, timeout: float, tensors: Tensors, options: Any) -> Work:
    if len(tensors) != 1 or tensors[0].is_sparse:
        return _all_reduce_sparse_or_several(group, buffers, timeout, tensors, options)
    buffer = buffers.target(tensors[0], True)
    future = group.world.all_reduce(buffer, buffer, operator(options, tensors[0]), timeout=timeout)
    return _work(group, buffers, [future], tensors)


def allreduce_coalesced(
    group: Group, buffers: TensorBuffers, timeout: float, tensors: Tensors, options: Any
) -> Work:
    calls = [(buffers.target(tensor, True), operator(options, tensor)) for tensor in nonempty(tensors)]
    futures = [group.world.all_reduce(buffer, buffer, op, timeout=timeout) for buffer, op in calls]
    return _work(group, buffers, futures, tensors)


def reduce(group: Group, buffers: TensorBuffers, timeout: float, tensors: Tensors, options: Any) -> Work:
    tensor, root = only(tensors), options.rootRank
    out = buffers.target(tensor, True) if root == group.rank else None
    op = operator(options, tensor)
    future = group.world.reduce(out or buffers.source(tensor), out, root, op, timeout=timeout)
    return _work(group, buffers, [future], tensors)


def allgather(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: list[Tensors], inputs: Tensors, _: Any
) -> Work:
    """With several inputs, each list of `outputs` gets all of rank 0's, then all of rank 1's, and so on."""
    each = len(nonempty(inputs))
    if len(outputs) != each:
        raise ValueError(f"there are {len(outputs)} lists of outputs, but {each} inputs")
    for parts in outputs:
        _one_per_rank(parts, group.size * each)
    gathered = [outputs[0][index::each] for index in range(each)]
    repeats = [pair for parts in outputs[1:] for pair in zip(parts, outputs[0], strict=True)]
    futures = _gather_into_lists(group, buffers, timeout, gathered, inputs)
    buffers.copies.extend(repeats)
    return _work(group, buffers, futures, [part for parts in outputs for part in parts])


def allgather_coalesced(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: list[Tensors], inputs: Tensors, _: Any
) -> Work:
    """`outputs` has a list for each rank, with a tensor for each of `inputs`."""
    by_input = [list(parts) for parts in zip(*_one_per_rank(outputs, group.size), strict=True)]
    futures = _gather_into_lists(group, buffers, timeout, by_input, inputs)
    return _work(group, buffers, futures, [part for parts in outputs for part in parts])


def all_gather_single(
    group: Group, buffers: TensorBuffers, timeout: float, output: Tensor, input: Tensor, _: Any
) -> Work:
    return _all_gather(group, buffers, timeout, [output], [input])


def all_gather_single_coalesced(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: Tensors, inputs: Tensors, _: Any
) -> Work:
    return _all_gather(group, buffers, timeout, outputs, inputs)


def gather(
    group: Group,
    buffers: TensorBuffers,
    timeout: float,
    outputs: list[Tensors],
    inputs: Tensors,
    options: Any,
) -> Work:
    tensor, root = only(inputs), options.rootRank
    parts = _sized_like(only(outputs), tensor, group.size) if root == group.rank else []
    out = joined_target(buffers, parts, tensor) if parts else None
    future = group.world.gather(buffers.source(tensor), out, root, timeout=timeout)
    return _work(group, buffers, [future], parts)


def gather_single(
    group: Group, buffers: TensorBuffers, timeout: float, output: Tensor, input: Tensor, options: Any
) -> Work:
    root = options.rootRank
    out = buffers.target(output) if root == group.rank else None
    future = group.world.gather(buffers.source(input, group.rank), out, root, timeout=timeout)
    return _work(group, buffers, [future], [output])


def scatter(
    group: Group,
    buffers: TensorBuffers,
    timeout: float,
    outputs: Tensors,
    inputs: list[Tensors],
    options: Any,
) -> Work:
    tensor, root = only(outputs), options.rootRank
    parts = _sized_like(only(inputs), tensor, group.size) if root == group.rank else []
    whole = joined_source(buffers, parts, tensor) if parts else None
    future = group.world.scatter(whole, buffers.target(tensor), root, timeout=timeout)
    return _work(group, buffers, [future], outputs)


def reduce_scatter(
    group: Group,
    buffers: TensorBuffers,
    timeout: float,
    outputs: Tensors,
    inputs: list[Tensors],
    options: Any,
) -> Work:
    tensor, parts = only(outputs), _one_per_rank(only(inputs), group.size)
    whole, out, op = joined_source(buffers, parts, tensor), buffers.target(tensor), operator(options, tensor)
    future = group.world.reduce_scatterv(whole, out, counts(parts), op, timeout=timeout)
    return _work(group, buffers, [future], outputs)


def reduce_scatter_single(
    group: Group, buffers: TensorBuffers, timeout: float, output: Tensor, input: Tensor, options: Any
) -> Work:
    return _reduce_scatter(group, buffers, timeout, [output], [input], options)


def reduce_scatter_single_coalesced(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: Tensors, inputs: Tensors, options: Any
) -> Work:
    return _reduce_scatter(group, buffers, timeout, outputs, inputs, options)


def alltoall(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: Tensors, inputs: Tensors, _: Any
) -> Work:
    sent, received = (counts(_one_per_rank(parts, group.size)) for parts in (inputs, outputs))
    whole, out = joined_source(buffers, inputs, inputs[0]), joined_target(buffers, outputs, inputs[0])
    future = group.world.all_to_allv(whole, out, sent, received, timeout=timeout)
    return _work(group, buffers, [future], outputs)


def all_to_all_single(
    group: Group,
    buffers: TensorBuffers,
    timeout: float,
    output: Tensor,
    input: Tensor,
    output_rows: list[int],
    input_rows: list[int],
    _: Any,
) -> Work:
    # Some ranks may give split sizes and others not, so always use the call that takes counts.
    sent, received = row_counts(input, input_rows, group.size), row_counts(output, output_rows, group.size)
    out = buffers.target(output)
    future = group.world.all_to_allv(buffers.source(input), out, sent, received, timeout=timeout)
    return _work(group, buffers, [future], [output])


def _work(group: Group, buffers: TensorBuffers, futures: Sequence[Future[None]], outputs: Tensors) -> Work:
    return Work(group, futures, outputs, copier(buffers))


def _all_reduce_sparse_or_several(
    group: Group, buffers: TensorBuffers, timeout: float, tensors: Tensors, options: Any
) -> Work:
    first, op = _alike(nonempty(tensors))[0], operator(options, tensors[0])
    if (first.is_sparse and op != ReduceOp.sum) or op not in _LOCAL_REDUCTIONS:
        kind = "a sparse tensor" if first.is_sparse else "several tensors for each rank"
        raise ValueError(f"Troupe does not support ReduceOp.{options.reduceOp.op.name} on {kind}")
    own = functools.reduce(_LOCAL_REDUCTIONS[op], (tensor.detach() for tensor in tensors))
    if first.is_sparse:
        futures, write_sum = _sparse.start_sum(group.world, own, tensors, timeout)
        return Work(group, futures, tensors, write_sum)
    total = own.cpu().contiguous()
    buffer = span_of(total)
    buffers.copies.extend((tensor, total) for tensor in tensors)
    return _work(group, buffers, [group.world.all_reduce(buffer, buffer, op, timeout=timeout)], tensors)


def _gather_into_lists(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: list[Tensors], inputs: Tensors
) -> list[Future[None]]:
    calls = [
        (buffers.source(tensor), joined_target(buffers, parts, tensor), counts(parts))
        for tensor, parts in zip(nonempty(inputs), outputs, strict=True)
    ]
    return [group.world.all_gatherv(*call, timeout=timeout) for call in calls]


def _all_gather(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: Tensors, inputs: Tensors
) -> Work:
    calls = [
        (buffers.target(whole), buffers.source(part, group.rank))
        for whole, part in zip(outputs, nonempty(inputs), strict=True)
    ]
    futures = [group.world.all_gather(part, whole, timeout=timeout) for whole, part in calls]
    return _work(group, buffers, futures, outputs)


def _reduce_scatter(
    group: Group, buffers: TensorBuffers, timeout: float, outputs: Tensors, inputs: Tensors, options: Any
) -> Work:
    calls = [
        (buffers.source(whole), buffers.target(part, False, group.rank), operator(options, whole))
        for whole, part in zip(nonempty(inputs), outputs, strict=True)
    ]
    return _work(
        group, buffers, [group.world.reduce_scatter(*call, timeout=timeout) for call in calls], outputs
    )


def _one_per_rank(parts: list[Any], ranks: int) -> list[Any]:
    if len(parts) != ranks:
        raise ValueError(f"the list has {len(parts)} entries, but there are {ranks} ranks")
    return parts


def _sized_like(parts: Tensors, tensor: Tensor, ranks: int) -> Tensors:
    if set(counts(_one_per_rank(parts, ranks))) != {tensor.numel()}:
        raise ValueError(f"the list's tensors have {counts(parts)} elements, but each needs {tensor.numel()}")
    return parts


def _alike(tensors: Tensors) -> Tensors:
    if len(tensors) > 1 and len({(tensor.shape, tensor.dtype, tensor.layout) for tensor in tensors}) > 1:
        raise ValueError("the list's tensors differ in shape, type or layout")
    return tensors
