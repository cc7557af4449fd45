"""Trains a classifier of handwritten digits with DistributedDataParallel.

usage: torchrun --nproc-per-node N train.py [BACKEND]
"""

import sys

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import troupe.torch  # noqa: F401

BATCH = 128
HELD_OUT = 261


def train(epochs: int) -> tuple[list[float], float]:
    """Returns each step's loss over the whole batch, and the accuracy on images that were held out."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.data, dtype=torch.float32) / 16
    labels = torch.tensor(digits.target)
    order = torch.randperm(len(labels))
    held_out, training = order[:HELD_OUT], order[HELD_OUT:]

    network = nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 10))
    replica = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(replica.parameters(), lr=0.2, momentum=0.9)
    losses = []
    for _ in range(epochs):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            share = batch[rank::ranks]
            loss = nn.functional.cross_entropy(replica(images[share]), labels[share])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total = loss.detach() * len(share)
            dist.all_reduce(total)
            losses.append(total.item() / len(batch))
    right = network(images[held_out]).argmax(dim=1) == labels[held_out]
    return losses, right.float().mean().item()


def main() -> None:
    dist.init_process_group(sys.argv[1] if len(sys.argv) > 1 else "troupe")
    losses, accuracy = train(epochs=10)
    if dist.get_rank() == 0:
        print(f"{dist.get_backend()} on {dist.get_world_size()} ranks")
        print(f"loss {losses[0]:.4f} at first, {losses[-1]:.4f} after {len(losses)} steps")
        print(f"accuracy {accuracy:.1%}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
