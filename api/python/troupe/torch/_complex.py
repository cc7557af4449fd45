"""Tells the backend which tensors were complex.

torch.distributed turns a complex tensor into a view of pairs of floats before any backend sees it. Such a
view looks like a float tensor that the program passed itself, so ranks could not detect that mismatch. This
module marks each view with the original type when torch.distributed creates it.
"""

from types import ModuleType

import torch
from torch import Tensor
from torch.distributed import distributed_c10d

MARK = "_troupe_complex_dtype"


def caller_dtype(tensor: Tensor) -> torch.dtype:
    """Returns the type of the tensor that the program passed, which `tensor` may be a view of."""
    dtype: torch.dtype = getattr(tensor, MARK, tensor.dtype)
    return dtype


def mark_complex_views() -> None:
    """Makes torch.distributed mark its views of complex tensors. The rest of PyTorch is unaffected."""
    if vars(distributed_c10d)["torch"] is torch:
        vars(distributed_c10d)["torch"] = _marking_torch()


def _marking_torch() -> ModuleType:
    """Returns a proxy for the module `torch`, whose `view_as_real` marks the views that it returns."""
    module = ModuleType(torch.__name__)
    # Classes and submodules are copied, because every collective looks some up and `__getattr__` is slow.
    # Functions are looked up each time, because the program may patch them later.
    vars(module).update(
        {name: value for name, value in vars(torch).items() if isinstance(value, type | ModuleType)}
    )
    vars(module).update(__getattr__=lambda name: getattr(torch, name), view_as_real=_view_as_real)
    return module


def _view_as_real(tensor: Tensor) -> Tensor:
    view = torch.view_as_real(tensor)
    setattr(view, MARK, tensor.dtype)
    return view
