"""How tensors become the buffers that Troupe's calls take.

The extension's `TensorBuffers` does the work for each tensor, by the `RULES` here. A tensor that it cannot
use directly is copied through a contiguous staging tensor.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from troupe._native import DataType, ReduceOp, Span, TensorBuffers, TensorRules
from troupe.torch._complex import MARK, caller_dtype

# Each pair is a caller's tensor, and the staging tensor to copy into it when the call has finished.
Copies = list[tuple[Tensor, Tensor]]

_T = TypeVar("_T")


class _WireType(NamedTuple):
    """How one dtype is sent: each item is `width` elements of `type`."""

    type: DataType
    width: int
    operators: dict[int, ReduceOp]

    @property
    def named(self) -> bool:
        """Whether ranks compare the dtype's name, because `type` alone does not identify it."""
        return self.type == DataType.byte or self.width > 1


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

_ALL_DTYPES = [value for value in vars(torch).values() if isinstance(value, torch.dtype)]
_WIRE_TYPES = {dtype: _WireType(DataType.byte, dtype.itemsize, {}) for dtype in _ALL_DTYPES} | {
    torch.bool: _WireType(DataType.byte, 1, _LOGICAL),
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
    torch.complex32: _WireType(DataType.fp16, 2, _COMPLEX),
    torch.complex64: _WireType(DataType.fp32, 2, _COMPLEX),
    torch.complex128: _WireType(DataType.fp64, 2, _COMPLEX),
}


def operator(options: Any, tensor: Tensor) -> ReduceOp:
    wanted = options.reduceOp
    try:
        return _WIRE_TYPES[tensor.dtype].operators[hash(wanted)]
    except KeyError:
        raise ValueError(f"Troupe does not support ReduceOp.{wanted.op.name} on {tensor.dtype}") from None


def only(items: Sequence[_T]) -> _T:
    if len(items) != 1:
        raise ValueError(f"the call takes a list of one entry, but this has {len(items)}")
    return items[0]


def nonempty(tensors: list[Tensor]) -> list[Tensor]:
    if not tensors:
        raise ValueError("the list of tensors is empty")
    return tensors


def span_of(tensor: Tensor, type_name: str = "") -> Span:
    """Describes a contiguous CPU tensor of Troupe's own. Ranks must agree on `type_name`, if any."""
    span = RULES.span(tensor, tensor)
    span.type_name = type_name or span.type_name
    return span


def joined_source(buffers: TensorBuffers, tensors: Sequence[Tensor], like: Tensor) -> Span:
    """Returns the tensors' concatenation, for a call to read. All must have the type of `like`."""
    whole, parts = _joined_staging(tensors, like, buffers.device)
    for tensor, part in parts:
        _copy(part, tensor.detach())
    span = buffers.staged_span(whole, like)
    # The copies on a GPU may still be reading the tensors after the program has dropped them.
    span.owner = (whole, *tensors)
    return span


def joined_target(buffers: TensorBuffers, tensors: Sequence[Tensor], like: Tensor) -> Span:
    """Returns one buffer for a call to write, to be split among `tensors`, of the type of `like`."""
    whole, parts = _joined_staging(tensors, like, buffers.device)
    buffers.copies.extend(parts)
    return buffers.staged_span(whole, like)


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


def copier(buffers: TensorBuffers) -> Callable[[], None] | None:
    """Returns a function that copies the call's staged outputs, if any, into the caller's tensors."""
    return functools.partial(_copy_back, buffers.copies) if buffers.copies else None


def _copy_back(copies: Copies) -> None:
    # Only inference mode may write both to a leaf that requires a gradient and to an inference tensor.
    with torch.inference_mode():
        for tensor, staging in copies:
            if 0 in tensor.stride() and tensor.numel() > 0:
                _copy_into_expanded(tensor, staging)
            else:
                _copy(tensor, staging)


def _copy(target: Tensor, source: Tensor) -> None:
    # PyTorch's copy can crash on a tensor that is not aligned, so such a tensor is copied as bytes.
    if (target.data_ptr() | source.data_ptr()) % source.itemsize:
        target, source = (tensor.unsqueeze(-1).view(torch.uint8) for tensor in (target, source))
    target.copy_(source)


def _copy_into_expanded(tensor: Tensor, staging: Tensor) -> None:
    """Writes a tensor whose elements share memory, if those that share it get equal values."""
    distinct = tuple(slice(1 if stride == 0 else None) for stride in tensor.stride())
    kept = staging[distinct]
    if not torch.equal(_bytes_of(kept.expand_as(staging)), _bytes_of(staging)):
        raise RuntimeError("it is an expanded tensor, and elements that share memory got different values")
    _copy(tensor[distinct], kept)


def _bytes_of(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten()).view(torch.uint8)


def _joined_staging(
    tensors: Sequence[Tensor], like: Tensor, gpu: torch.device | None
) -> tuple[Tensor, Copies]:
    """Returns a new flat tensor, and pairs each of `tensors` with its part of that."""
    dtype = caller_dtype(like)
    for tensor in tensors:
        _require_dense(tensor)
        if caller_dtype(tensor) != dtype:
            raise ValueError(f"the list has a tensor of {caller_dtype(tensor)}, but the call is on {dtype}")
    sizes = counts(tensors)
    whole = torch.empty(sum(sizes), dtype=like.dtype, device=gpu or "cpu")
    parts = zip(tensors, whole.split_with_sizes(sizes), strict=True)
    return whole, [(tensor, part.view(tensor.shape)) for tensor, part in parts]


def _stage(tensor: Tensor, read: bool, gpu: torch.device | None) -> Tensor:
    """Returns a contiguous tensor, on `gpu` or the CPU, to stand for `tensor`, with its values if `read`."""
    _require_dense(tensor)
    staging = torch.empty(tensor.shape, dtype=tensor.dtype, device=gpu or "cpu")
    # Copying from an accelerator also waits for the kernels that still use the tensor.
    if read or (not tensor.is_cpu and tensor.device != gpu):
        _copy(staging, tensor.detach())
    return staging


def _require_dense(tensor: Tensor) -> None:
    if tensor.is_meta or tensor.layout is not torch.strided:
        raise ValueError(f"the call needs a dense tensor with data, not {tensor.layout} on {tensor.device}")


def _type_name(tensor: Tensor) -> str:
    name = str(caller_dtype(tensor)).removeprefix("torch.")
    return name + _quantization(tensor) if tensor.is_quantized else name


def _quantization(tensor: Tensor) -> str:
    """Describes the scale and zero point, which ranks must agree on, since only the integers are sent."""
    if tensor.qscheme() == torch.per_tensor_affine:
        return f" with scale {tensor.q_scale()} and zero point {tensor.q_zero_point()}"
    scales, zero_points = tensor.q_per_channel_scales().tolist(), tensor.q_per_channel_zero_points().tolist()
    return f" with scales {scales} and zero points {zero_points} along axis {tensor.q_per_channel_axis()}"


RULES = TensorRules(
    # Other subclasses may be wrappers with no memory of their own.
    (Tensor, torch.nn.Parameter),
    torch.strided,
    {dtype: (wire.type, wire.width, wire.named) for dtype, wire in _WIRE_TYPES.items()},
    MARK,
    _type_name,
    _stage,
)
