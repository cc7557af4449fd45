"""Converts tensors into the buffers that Troupe's calls take.

A tensor that is not plain contiguous memory is copied through a contiguous staging tensor.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from troupe._native import DataType, ReduceOp, Span
from troupe.torch._complex import caller_dtype

# Each pair is a caller's tensor, and the staging tensor to copy into it when the call has finished.
Copies = list[tuple[Tensor, Tensor]]


class _WireType(NamedTuple):
    """How one dtype is sent: each item is `width` elements of `type`."""

    type: DataType
    width: int
    operators: dict[int, ReduceOp]
    # The dtype's name, which ranks compare, if `type` alone does not identify it.
    name: str = ""


def _operators(**names: ReduceOp) -> dict[int, ReduceOp]:
    """Indexes operators by the hash of PyTorch's, since asking one for its kind takes microseconds."""
    return {hash(dist.ReduceOp(getattr(dist.ReduceOp, name))): op for name, op in names.items()}


_COMPLEX = _operators(SUM=ReduceOp.sum, AVG=ReduceOp.avg)
_REAL = _COMPLEX | _operators(PRODUCT=ReduceOp.prod, MIN=ReduceOp.min, MAX=ReduceOp.max)
_BITS = _operators(BAND=ReduceOp.bit_and, BOR=ReduceOp.bit_or, BXOR=ReduceOp.bit_xor)
_INTEGER = _REAL | _BITS
_LOGICAL = _BITS | _operators(
    SUM=ReduceOp.bit_or, MAX=ReduceOp.bit_or, PRODUCT=ReduceOp.bit_and, MIN=ReduceOp.bit_and
)


class _WireTypes(dict[torch.dtype, _WireType]):
    def __missing__(self, dtype: torch.dtype) -> _WireType:
        return _WireType(DataType.byte, dtype.itemsize, {}, str(dtype).removeprefix("torch."))


_WIRE_TYPES = _WireTypes(
    {
        torch.bool: _WireType(DataType.byte, 1, _LOGICAL, "bool"),
        torch.int8: _WireType(DataType.int8, 1, _INTEGER),
        torch.uint8: _WireType(DataType.uint8, 1, _INTEGER),
        torch.int16: _WireType(DataType.int16, 1, _INTEGER),
        torch.uint16: _WireType(DataType.uint16, 1, _INTEGER),
        torch.int32: _WireType(DataType.int32, 1, _INTEGER),
        torch.uint32: _WireType(DataType.uint32, 1, _INTEGER),
        torch.int64: _WireType(DataType.int64, 1, _INTEGER),
        torch.uint64: _WireType(DataType.uint64, 1, _INTEGER),
        torch.float16: _WireType(DataType.fp16, 1, _REAL),
        torch.bfloat16: _WireType(DataType.bf16, 1, _REAL),
        torch.float32: _WireType(DataType.fp32, 1, _REAL),
        torch.float64: _WireType(DataType.fp64, 1, _REAL),
        torch.complex32: _WireType(DataType.fp16, 2, _COMPLEX, "complex32"),
        torch.complex64: _WireType(DataType.fp32, 2, _COMPLEX, "complex64"),
        torch.complex128: _WireType(DataType.fp64, 2, _COMPLEX, "complex128"),
    }
)
# Other subclasses may be wrappers with no memory of their own.
_PLAIN = (Tensor, torch.nn.Parameter)
_STRIDED = torch.strided


def operator(options: Any, tensor: Tensor) -> ReduceOp:
    wanted: Any = (options or dist.AllreduceOptions()).reduceOp
    try:
        return _WIRE_TYPES[tensor.dtype].operators[hash(wanted)]
    except KeyError:
        raise ValueError(f"Troupe does not support ReduceOp.{wanted.op.name} on {tensor.dtype}") from None


def only(tensors: Sequence[Any]) -> Any:
    if isinstance(tensors, Tensor) or len(tensors) != 1:
        raise ValueError("Troupe supports only a list of one tensor for each rank here")
    return tensors[0]


def source(tensor: Tensor) -> Span:
    """Returns a buffer for a call to read."""
    return _span(tensor if _is_direct(tensor) else _new_staging(tensor).copy_(tensor.detach()), tensor)


def target(tensor: Tensor, copies: Copies, *, read: bool = False) -> Span:
    """Returns a buffer for a call to write and, if `read`, to read first. May add to `copies`."""
    if _is_direct(tensor):
        return _span(tensor, tensor)
    staging = _new_staging(tensor)
    if read:
        staging.copy_(tensor.detach())
    copies.append((tensor, staging))
    return _span(staging, tensor)


def joined_source(tensors: Sequence[Tensor], like: Tensor) -> Span:
    """Returns the tensors' concatenation, for a call to read. All must have the type of `like`."""
    pairs: Copies = []
    span = joined_target(tensors, like, pairs)
    for tensor, part in pairs:
        part.copy_(tensor.detach())
    return span


def joined_target(tensors: Sequence[Tensor], like: Tensor, copies: Copies) -> Span:
    """Returns one buffer for a call to write, to be split among `tensors`, of the type of `like`."""
    dtype = caller_dtype(like)
    for tensor in tensors:
        _require_supported(tensor)
        if caller_dtype(tensor) != dtype:
            raise ValueError(f"the list has a tensor of {caller_dtype(tensor)}, but the call is on {dtype}")
    sizes = counts(tensors)
    whole = torch.empty(sum(sizes), dtype=like.dtype, device="cpu")
    copies.extend(
        (tensor, part.view(tensor.shape))
        for tensor, part in zip(tensors, whole.split_with_sizes(sizes), strict=True)
    )
    return _span(whole, like)


def counts(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def row_counts(tensor: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    """Converts each rank's number of rows into elements. With no `rows`, the split is even."""
    length = len(tensor)
    if not rows and length % ranks != 0:
        raise ValueError(f"{length} rows cannot be split evenly among {ranks} ranks")
    if rows and (sum(rows) != length or min(rows) < 0):
        raise ValueError(f"the split sizes {list(rows)} do not divide up the tensor's {length} rows")
    row = tensor.shape[1:].numel()
    return [count * row for count in rows or [length // ranks] * ranks]


def copy_back(copies: Copies) -> None:
    # Only inference mode may write both to a leaf that requires a gradient and to an inference tensor.
    with torch.inference_mode():
        for tensor, staging in copies:
            tensor.copy_(staging)


def _is_direct(tensor: Tensor) -> bool:
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and tensor.layout is _STRIDED
        and tensor.is_contiguous()
        and not tensor.is_conj()
        and not tensor.is_neg()
    )


def _span(memory: Tensor, original: Tensor) -> Span:
    """`original` is the caller's tensor, and `memory` is that tensor or its staging copy."""
    element, width, _, _ = _WIRE_TYPES[memory.dtype]
    name = _WIRE_TYPES[caller_dtype(original)].name
    if name and original.is_quantized:
        name += _quantization(original)
    return Span(memory, memory.data_ptr(), memory.numel(), element, width, name)


def _quantization(tensor: Tensor) -> str:
    """Describes the scale and zero point, which ranks must agree on, since only the integers are sent."""
    if tensor.qscheme() == torch.per_tensor_affine:
        return f" with scale {tensor.q_scale()} and zero point {tensor.q_zero_point()}"
    scales, zero_points = tensor.q_per_channel_scales().tolist(), tensor.q_per_channel_zero_points().tolist()
    return f" with scales {scales} and zero points {zero_points} along axis {tensor.q_per_channel_axis()}"


def _new_staging(tensor: Tensor) -> Tensor:
    _require_supported(tensor)
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _require_supported(tensor: Tensor) -> None:
    if not tensor.is_cpu or tensor.layout is not _STRIDED:
        raise ValueError(f"Troupe supports only dense CPU tensors, not {tensor.layout} on {tensor.device}")
