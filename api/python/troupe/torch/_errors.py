"""The exception that a failed call of torch.distributed raises."""

import torch.distributed as dist

from troupe import Error


class BackendError(Error, dist.DistBackendError):
    """A troupe.Error that programs written for other backends also catch, as a DistBackendError."""


def with_global_ranks(error: Error, global_ranks: list[int]) -> BackendError:
    """Renumbers the culprits. `global_ranks` numbers a subgroup's ranks, or else is empty."""
    culprits = [global_ranks[rank] for rank in error.culprits] if global_ranks else list(error.culprits)
    if tuple(culprits) == error.culprits:
        return BackendError(str(error), error.code, culprits)
    names = ", ".join(f"rank {a} is global rank {b}" for a, b in zip(error.culprits, culprits, strict=True))
    return BackendError(f"{error} (in this group, {names})", error.code, culprits)
