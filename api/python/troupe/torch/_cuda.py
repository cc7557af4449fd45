"""How collectives on CUDA tensors use streams.

Each group has a stream of its own, so that a call overlaps with the program's later kernels. As in Gloo,
`wait` blocks until the result is in the tensor, and raises if the call failed. A program therefore never
computes with the output of a failed call, and needs no further synchronisation on any stream.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from troupe import Communicator, Error
from troupe._native import TensorBuffers, has_gpu_support
from troupe.torch._tensors import RULES

# PyTorch calls AMD's GPUs "cuda" too. Without support, tensors are copied through host memory.
_IS_SUPPORTED = has_gpu_support() and torch.version.cuda is not None


def gpu_of(arguments: Sequence[Any]) -> torch.device | None:
    """Returns the device of the first CUDA tensor among a call's arguments, which may be in nested lists."""
    for argument in arguments if _IS_SUPPORTED else ():
        if isinstance(argument, Tensor) and argument.is_cuda:
            return argument.device
        if isinstance(argument, list | tuple) and (device := gpu_of(argument)):
            return device
    return None


class GroupStream:
    """A group's stream, which is on the GPU of its first call. Tensors of other devices are copied there."""

    def __init__(self, world: Communicator) -> None:
        self._world = world
        self._stream: torch.cuda.Stream | None = None

    @contextlib.contextmanager
    def after_current_work(self, device: torch.device, timeout: float) -> Iterator[TensorBuffers]:
        """Makes the stream the current one, and returns the buffers for a call on it."""
        if self._stream is None:
            self._stream = torch.cuda.Stream(device, priority=-1)
            self._set_up(self._stream, timeout)
        for each in {device, self._stream.device}:
            self._stream.wait_stream(torch.cuda.current_stream(each))
        with torch.cuda.stream(self._stream):
            yield TensorBuffers(RULES, self._stream.device, self._stream.cuda_stream)

    def _set_up(self, stream: torch.cuda.Stream, timeout: float) -> None:
        """Makes an empty call, which waits for the other ranks. It does so on a thread, so that Ctrl-C works.

        An error fails the communicator, so the program's own call reports it.
        """
        empty = TensorBuffers(RULES, stream.device, stream.cuda_stream).target(
            torch.empty(0, device=stream.device)
        )

        def call() -> None:
            with contextlib.suppress(Error):
                self._world.all_reduce(empty, empty, timeout=timeout).result()

        thread = threading.Thread(target=call, daemon=True)
        thread.start()
        try:
            thread.join()
        except BaseException:
            self._world.abort()
            raise


def cuda_devices(tensors: Sequence[Tensor]) -> set[torch.device]:
    return {tensor.device for tensor in tensors if tensor.is_cuda}


def write_and_wait(write: Callable[[], None], outputs: Sequence[Tensor]) -> None:
    """Runs a function that copies results into `outputs`, and returns when the GPU has done that too.

    It may run on any thread. The group's stream will not do, since a later call may be holding it up.
    """
    if not torch.cuda.is_initialized():
        write()
        return
    with contextlib.ExitStack() as stack:
        for device in cuda_devices(outputs):
            stream = _copy_stream(device)
            stack.enter_context(torch.cuda.stream(stream))
            stack.callback(stream.synchronize)
        write()


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
