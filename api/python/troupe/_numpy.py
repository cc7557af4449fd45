"""The parts of the package that need NumPy, which is imported only when one of them is used."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from troupe._error import Error
from troupe._native import ErrorCode

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike


def located_dtype(value: DTypeLike) -> np.dtype[np.void]:
    """Returns the record type for `ReduceOp.min_loc` and `max_loc`: a `value`, and an int64 `index`."""
    import numpy as np

    number = np.dtype(value)
    if number.kind not in "iuf" or number.itemsize > 8 or not number.isnative:
        raise Error(
            f"located_dtype: the value is {number}, but must be an integer or a float of up to 64 bits, "
            "in this host's byte order",
            ErrorCode.invalid_argument,
        )
    return np.dtype([("value", number), ("index", np.int64)], align=True)


def on_bytes(function: Callable[[Any, Any], Any], buffer: Any) -> Callable[[bytes, bytes], bytes]:
    """Adapts an operator's function, which takes arrays with the items of `buffer`, to plain bytes."""
    import numpy as np

    dtype = np.asarray(buffer if isinstance(buffer, np.ndarray | np.generic) else memoryview(buffer)).dtype

    def combine(left: bytes, right: bytes) -> bytes:
        returned = function(np.frombuffer(left, dtype), np.frombuffer(right, dtype))
        # A record's padding stays zero, so that every rank gets the same bytes.
        result = np.zeros(len(left) // dtype.itemsize, dtype)
        if np.shape(returned) != result.shape:
            got = "None" if returned is None else f"the shape {np.shape(returned)}"
            raise ValueError(f"it must return an array of its operands' shape, {result.shape}, not {got}")
        np.copyto(result, returned, casting="same_kind")
        return result.tobytes()

    return combine


def describe_failure(error: BaseException) -> str:
    """Describes an operator's exception in a text, which is all that other ranks can be sent."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
