"""Makes Troupe answer to the name "gloo"."""

import functools
import inspect
import os
import warnings
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d

from _troupe_autoload import VARIABLE
from troupe.torch._backend import TroupeBackend
from troupe.torch._group import GroupSpec
from troupe.torch._registration import HAS_PYTHON_BACKENDS, register, spec_from

_Gloo: Any = c10d.ProcessGroupGloo
_GLOO_RECORDS_ITSELF = "gloo" in getattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", ())


def replace_gloo() -> None:
    """Makes every later Gloo group a Troupe group, in this process and in those that it starts."""
    os.environ[VARIABLE] = "1"
    _replace_in_this_process()


class ProcessGroupGloo(TroupeBackend):
    """Takes the place of PyTorch's class of this name, for programs that construct one themselves."""

    # The flight recorder of PyTorch 2.15 ignores a backend named "gloo".
    backend_name = "troupe" if _GLOO_RECORDS_ITSELF else "gloo"

    # Programs build Gloo's options with these. Troupe reads only the timeout and `enable_reconfigure`.
    _Options = _Gloo._Options
    Device = _Gloo.Device
    create_device = staticmethod(_Gloo.create_device)
    create_default_device = staticmethod(_Gloo.create_default_device)

    def __init__(
        self,
        store: dist.Store,
        rank: int,
        size: int,
        timeout: Any = dist.default_pg_timeout,
        enable_reconfigure: bool = False,
        *,
        options: Any = None,
    ) -> None:
        """As with Gloo, the fourth argument is a timeout or the options."""
        if options := options if isinstance(timeout, timedelta) else timeout:
            timeout, enable_reconfigure = options._timeout, options.enable_reconfigure
        super().__init__(
            GroupSpec(store, rank, size, timeout, "ProcessGroupGloo"), join=not enable_reconfigure
        )

    def _new_options(self) -> Any:
        return self._Options()

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self.set_timeout(timeout)


@functools.cache
def _replace_in_this_process() -> None:
    register()
    if not HAS_PYTHON_BACKENDS:
        _rename_when_creating_groups()
        return
    for module in (c10d, distributed_c10d, dist):
        vars(module)["ProcessGroupGloo"] = ProcessGroupGloo
    dist.Backend._plugins["GLOO"] = dist.Backend._BackendPlugin(_create, extended_api=True)
    if _GLOO_RECORDS_ITSELF:
        distributed_c10d._FR_SELF_RECORDING_BACKENDS.discard("gloo")


def _create(options: Any, _backend_options: object) -> TroupeBackend:
    return ProcessGroupGloo.from_spec(spec_from(options), join=not options.enable_reconfigure)


def _rename_when_creating_groups() -> None:
    """Before PyTorch 2.14, the one function that creates every group has Gloo written into it."""
    create = distributed_c10d._new_process_group_helper
    signature = inspect.signature(create)

    @functools.wraps(create)
    def renaming(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        asked = call.arguments["backend"]
        backends = distributed_c10d.BackendConfig(asked).get_device_backend_map()
        if backends.get("cpu") != "gloo":
            return create(*arguments, **keywords)
        if set(backends.values()) != {"gloo"}:
            warnings.warn(
                f'the group "{asked}" stays on Gloo: in PyTorch {torch.__version__}, Troupe cannot share a '
                "group with another backend. It can from 2.14 on",
                stacklevel=1,
            )
            return create(*arguments, **keywords)
        call.arguments["backend"] = "troupe"
        group, store = create(*call.args, **call.kwargs)
        if isinstance(group, dist.ProcessGroup) and store is not None:
            distributed_c10d._world.pg_map[group] = (asked, store)
        return group, store

    distributed_c10d._new_process_group_helper = renaming
