"""All-reduce of sparse tensors: every rank gathers all the entries, and adds them up in the same order."""

from collections.abc import Callable

import torch
from torch import Tensor

from troupe import Communicator, Future
from troupe.torch._tensors import span_of


def start_sum(
    world: Communicator, tensor: Tensor, outputs: list[Tensor], timeout: float
) -> tuple[list[Future[None]], Callable[[], None]]:
    """Returns the calls, and the function that writes the sum into `outputs` once they have finished.

    This waits for the other ranks' numbers of entries, because the later calls need them.
    """
    own = tensor.coalesce().cpu()
    entry_counts = _gather_entry_counts(world, own, timeout)
    futures, gathered = [], []
    for rows in (own.indices().t().contiguous(), own.values().contiguous()):
        whole = rows.new_empty(sum(entry_counts), *rows.shape[1:])
        counts = [entries * rows.shape[1:].numel() for entries in entry_counts]
        futures.append(world.all_gatherv(span_of(rows), span_of(whole), counts, timeout=timeout))
        gathered.append(whole)

    def write_sum() -> None:
        indices, values = gathered
        with torch.inference_mode(outputs[0].is_inference()), torch.no_grad():
            total = torch.sparse_coo_tensor(indices.t(), values, tensor.shape, check_invariants=False)
            total = total.coalesce()
            for output in outputs:
                output.copy_(total)

    return futures, write_sum


def _gather_entry_counts(world: Communicator, own: Tensor, timeout: float) -> list[int]:
    count = torch.tensor([own._nnz()], device="cpu")
    counts = count.new_empty(world.size)
    # Ranks compare this name, so tensors of different shapes are a mismatch.
    name = f"sparse {own.dtype} {tuple(own.shape)} in {own.sparse_dim()} dimensions"
    world.all_gather(span_of(count, name), span_of(counts, name), timeout=timeout).result()
    return counts.tolist()
