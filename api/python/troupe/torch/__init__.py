"""Importing this package registers "troupe" as a backend of torch.distributed."""

# PyTorch comes first, because its import may itself import the modules below, to replace Gloo.
import torch  # noqa: F401

# isort: split
from troupe.torch._access import communicator, symmetric_empty
from troupe.torch._registration import register as _register
from troupe.torch._replacement import replace_gloo

__all__ = ["communicator", "replace_gloo", "symmetric_empty"]

_register()
