"""Tells the backend which tensors were complex.

torch.distributed views a complex tensor as pairs of floats before any backend sees it. Nothing in such a view
tells it from floats that a program passes itself, so the views are marked as torch.distributed makes them.
"""

from types import ModuleType

import torch
from torch import Tensor

_MARK = "_troupe_complex_dtype"


def caller_dtype(tensor: Tensor) -> torch.dtype:
    """The type of the tensor that the program passed."""
    dtype: torch.dtype = getattr(tensor, _MARK, tensor.dtype)
    return dtype


def marking_torch() -> ModuleType:
    """Stands for the module `torch`, but its `view_as_real` marks what it returns."""
    module = ModuleType(torch.__name__)
    # Each call looks up a class or a submodule, and `__getattr__` is slow. Functions may yet be patched.
    vars(module).update(
        {name: value for name, value in vars(torch).items() if isinstance(value, type | ModuleType)}
    )
    vars(module).update(__getattr__=lambda name: getattr(torch, name), view_as_real=_view_as_real)
    return module


def _view_as_real(tensor: Tensor) -> Tensor:
    view = torch.view_as_real(tensor)
    setattr(view, _MARK, tensor.dtype)
    return view
