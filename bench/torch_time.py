"""Times all-reduce and a DistributedDataParallel step through Gloo and Troupe, which take turns.

usage: torchrun --nproc-per-node 2 bench/torch_time.py [cuda]

A figure is the slowest rank's median, in microseconds, in the best of three rounds. With `cuda`, all ranks
use the first GPU, and a time includes the wait for it.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import troupe.torch  # noqa: F401

Call = Callable[[], object]

ON_GPU = sys.argv[1:] == ["cuda"]
DEVICE = "cuda" if ON_GPU else "cpu"


def all_reduce(size: int, group: dist.ProcessGroup) -> Call:
    # A GPU can move zeros faster than real data.
    values = torch.randn(size // 4, device=DEVICE) if ON_GPU else torch.zeros(size // 4)
    return partial(dist.all_reduce, values, group=group)


def training_step(width: int, group: dist.ProcessGroup) -> Call:
    """Returns a training step for a network with two hidden layers, with 32 examples on each rank."""
    layers = [nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)]
    replica = DistributedDataParallel(nn.Sequential(*layers).to(DEVICE), process_group=group)
    optimizer = torch.optim.SGD(replica.parameters(), lr=0.001)
    inputs, labels = torch.randn(32, 64, device=DEVICE), torch.randint(10, [32], device=DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(replica(inputs), labels).backward()
        optimizer.step()

    return step


def median_time(call: Call, repeats: int, group: dist.ProcessGroup) -> float:
    times = []
    for _ in range(repeats + repeats // 4):
        dist.barrier(group)
        began = time.perf_counter_ns()
        call()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter_ns() - began)
    slowest = torch.tensor(statistics.median(times[-repeats:]) / 1000)
    dist.all_reduce(slowest, dist.ReduceOp.MAX, group)
    return slowest.item()


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("troupe")
    groups = [dist.new_group(backend="gloo"), dist.new_group(backend="troupe")]
    sizes = [(64, 300), (4 << 10, 300), (64 << 10, 300), (1 << 20, 100), (16 << 20, 16), (64 << 20, 8)]
    if ON_GPU:
        sizes.append((256 << 20, 8))
    cases = [(f"all_reduce, {size} B", partial(all_reduce, size), repeats) for size, repeats in sizes]
    widths = [(128, 200), (1024, 40), (4096, 8)]
    cases += [
        (f"DDP step, width {width}", partial(training_step, width), repeats) for width, repeats in widths
    ]

    report = print if dist.get_rank() == 0 else str
    report(f"{'':24}{'Gloo':>12}{'Troupe':>12}{'ratio':>8}")
    for name, make, repeats in cases:
        calls = {group: make(group) for group in groups}
        rounds = [[median_time(calls[group], repeats, group) for group in groups] for _ in range(3)]
        gloo, ours = map(min, zip(*rounds, strict=True))
        report(f"{name:24}{gloo:12.1f}{ours:12.1f}{gloo / ours:8.1f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
