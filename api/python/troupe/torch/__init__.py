"""Importing this package registers "troupe" as a backend of torch.distributed."""

from troupe.torch._backend import register as _register
from troupe.torch._backend import replace_gloo

__all__ = ["replace_gloo"]

_register()
