"""PyTorch's ways of training in parallel, on top of the backend."""

import os
import runpy
import signal
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from ranks import ROOT, on_ranks
from support import run

DIGITS = str(ROOT / "examples" / "digits" / "train.py")


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))


def assert_trains_as_one_process(parallel, share):
    """`share` picks this rank's examples."""
    alone = network()
    batches = torch.randn(3, 12, 8)
    for model, rows in [(alone, slice(None)), (parallel, share)]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        for batch in batches:
            optimizer.zero_grad()
            model(batch[rows]).square().mean().backward()
            optimizer.step()
    whole = [
        weights.full_tensor() if isinstance(weights, DTensor) else weights
        for weights in parallel.parameters()
    ]
    assert_close(whole, list(alone.parameters()))


@on_ranks(2, 4)
def test_ddp_on_the_digits_has_gloos_losses(job):
    train = runpy.run_path(DIGITS)["train"]
    losses, accuracy = train(epochs=4)
    dist.destroy_process_group()
    job.join("gloo")
    assert_close(losses, train(epochs=4)[0], rtol=1e-5, atol=1e-6)
    assert accuracy > 0.9


def test_torchrun_runs_a_script_that_asks_for_gloo(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    environment = os.environ | {"TROUPE_TRACE": "trace-%r.json"}
    done = run([*torchrun, *meeting, "-m", "troupe.torch", DIGITS, "gloo"], cwd=tmp_path, env=environment)
    assert done.stdout.startswith("gloo on 2 ranks\n")
    assert "all_reduce" in (tmp_path / "trace-1.json").read_text()
    assert float(done.stdout.split()[-1].rstrip("%")) > 90


@on_ranks(2)
def test_a_ddp_hook_may_wait_for_a_collective_inside_a_callback(job):
    def in_two_rounds(_state, bucket):
        def second_round(first):
            return dist.all_reduce(first.value()[0].div_(4), async_op=True).get_future().wait()[0]

        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(second_round)

    replica = DistributedDataParallel(network())
    replica.register_comm_hook(None, in_two_rounds)
    assert_trains_as_one_process(replica, slice(job.rank, None, 2))


@on_ranks(2)
def test_ddps_hooks_and_sparse_gradients_give_what_gloo_gives(job):
    def gradients(group, prepare, sparse=False):
        torch.manual_seed(0)
        replica = DistributedDataParallel(
            nn.Sequential(nn.Embedding(50, 8, sparse=sparse), network()), process_group=group
        )
        prepare(replica)
        torch.manual_seed(job.rank)
        for _ in range(3):
            replica(torch.randint(50, [6])).square().sum().backward()
        return [weights.grad.to_dense() for weights in replica.parameters()]

    def built_in(kind):
        return lambda replica: replica._register_builtin_comm_hook(kind)

    def in_python(hook):
        return lambda replica: replica.register_comm_hook(replica.process_group, hook)

    gloo = dist.new_group(backend="gloo")
    hooks = [built_in(kind) for kind in dist.BuiltinCommHookType.__members__.values()]
    hooks += [in_python(default_hooks.allreduce_hook), in_python(default_hooks.fp16_compress_hook)]
    for arguments in [*([hook] for hook in hooks), [lambda _: None, True]]:
        assert_close(gradients(None, *arguments), gradients(gloo, *arguments), rtol=0, atol=0)


@on_ranks(4, exits={2: -signal.SIGKILL})
def test_a_rank_killed_in_backward_is_named_by_every_survivor(job):
    replica = DistributedDataParallel(network(), bucket_cap_mb=1e-4)
    for _ in range(2):
        replica(torch.randn(4, 8)).sum().backward()
    loss = replica(torch.randn(4, 8)).sum()
    job.meet("backward")
    if job.rank == 2:
        replica.module[0].weight.register_hook(lambda _: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RuntimeError, match=r"rank 2 (died|has died)"):
        loss.backward()


@on_ranks(4)
def test_tensor_parallelism_and_fsdp2_alone_and_together(job):
    def split_layers(mesh):
        return parallelize_module(network(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})

    line = init_device_mesh("cpu", (4,))
    assert_trains_as_one_process(split_layers(line), slice(None))
    assert_trains_as_one_process(fully_shard(network(), mesh=line), slice(job.rank, None, 4))
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    both = fully_shard(split_layers(grid["tensor"]), mesh=grid["data"])
    assert_trains_as_one_process(both, slice(job.rank // 2, None, 2))


@on_ranks(3)
def test_dtensors_are_redistributed(job):
    mesh = init_device_mesh("cpu", (job.size,))
    whole = torch.arange(35.0).reshape(5, 7)
    rows = distribute_tensor(whole, mesh, [Shard(0)])
    assert_close(rows.redistribute(mesh, [Shard(1)]).to_local(), whole.chunk(3, dim=1)[job.rank])
    assert_close(rows.redistribute(mesh, [Replicate()]).to_local(), whole)
    assert_close(rows.sum().full_tensor(), whole.sum())


@on_ranks(2)
def test_functional_collectives(job):
    world = dist.group.WORLD
    both = torch.arange(8.0).reshape(2, 4)
    own, total = both[job.rank], both.sum(dim=0)
    assert_close(functional.all_reduce(own, "avg", world).wait(), total / 2)
    assert_close(functional.broadcast(own, 1, world).wait(), both[1])
    assert_close(functional.all_gather_tensor(own, 0, world).wait(), both.flatten())
    assert_close(functional.reduce_scatter_tensor(own, "sum", 0, world).wait(), total.chunk(2)[job.rank])
    assert_close(
        functional.all_to_all_single(own, None, None, world).wait(), both.chunk(2, 1)[job.rank].flatten()
    )
    assert_close(
        [sums.wait() for sums in functional.all_reduce_coalesced([own, -own], "sum", world)], [total, -total]
    )
    # A result that nobody has waited for has no memory of its own.
    dist.all_reduce(pending := functional.all_reduce(own, "sum", world))
    assert_close(pending.wait(), 2 * total)


@on_ranks(2)
def test_a_checkpoint_is_saved_in_the_background_and_loaded(job):
    model = fully_shard(network(), mesh=init_device_mesh("cpu", (job.size,)))
    saving = checkpoint.async_save(model.state_dict(), checkpoint_id=job.folder / "checkpoint")
    for weights in model.state_dict().values():
        weights.zero_()
    saving.result()
    checkpoint.load(loaded := model.state_dict(), checkpoint_id=job.folder / "checkpoint")
    assert_close({name: weights.full_tensor() for name, weights in loaded.items()}, network().state_dict())
