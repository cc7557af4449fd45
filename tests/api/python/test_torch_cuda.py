"""The PyTorch backend on CUDA tensors. All ranks share the first GPU."""

import os
import signal
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from ranks import on_ranks

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 0, reason="PyTorch finds no GPU")

# About a third of a second.
LONG_KERNEL_CYCLES = 600_000_000


def make_every_call(job, place):
    """Returns the outputs of every collective, on tensors that `place` has put somewhere."""
    generator = torch.Generator().manual_seed(job.rank)
    outputs = []

    def tensor(*shape, dtype=torch.float32):
        outputs.append(place(torch.randint(-5, 6, (*shape, 6), generator=generator).to(dtype)))
        return outputs[-1]

    def each(*shape):
        return [tensor(*shape) for _ in range(job.size)]

    for dtype in [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool, torch.complex64]:
        dist.all_reduce(tensor(501, dtype=dtype))
    for op in [dist.ReduceOp.AVG, dist.ReduceOp.MAX, dist.ReduceOp.PRODUCT]:
        dist.all_reduce(tensor(501), op)
    dist.all_reduce(tensor(0))
    dist.broadcast(tensor(9), 1)
    dist.reduce(tensor(9), 1)
    dist.all_gather(each(9), tensor(9))
    dist.all_gather_into_tensor(tensor(9 * job.size), tensor(9))
    dist.gather(tensor(9), each(9) if job.rank == 1 else None, 1)
    dist.scatter(tensor(9), each(9) if job.rank == 1 else None, 1)
    dist.reduce_scatter(tensor(9), each(9))
    dist.reduce_scatter_tensor(tensor(9), tensor(9 * job.size))
    dist.all_to_all(each(9), each(9))
    rows = list(range(job.size))
    dist.all_to_all_single(tensor(job.rank * job.size), tensor(sum(rows)), [job.rank] * job.size, rows)
    receive = dist.irecv(tensor(400_000), (job.rank - 1) % job.size)
    dist.send(tensor(400_000), (job.rank + 1) % job.size)
    receive.wait()
    return [output.cpu() for output in outputs]


@on_ranks(2, 4)
def test_every_call_gives_what_it_gives_on_the_cpu(job):
    expected = make_every_call(job, lambda tensor: tensor)
    assert_close(make_every_call(job, torch.Tensor.cuda), expected, rtol=0, atol=0)
    transposed = make_every_call(job, lambda tensor: tensor.cuda().t().contiguous().t())
    assert_close(transposed, expected, rtol=0, atol=0)


@on_ranks(2)
def test_a_call_follows_the_current_stream_and_does_not_block_the_host(job):
    values = torch.ones(1 << 20, device="cuda")
    dist.all_reduce(values)
    values.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG_KERNEL_CYCLES)
        values.fill_(job.rank + 1)
        work = dist.all_reduce(values, async_op=True)
        assert not torch.cuda.current_stream().query()
        assert not work.is_completed()
    work.wait()
    assert values.eq(3).all()


@on_ranks(2)
def test_kernels_go_on_while_a_call_waits_for_a_peer(job):
    values, other = torch.ones(1000, device="cuda"), torch.ones(1000, device="cuda")
    dist.all_reduce(values)
    other.add_(1).sum().item()
    if job.rank == 1:
        job.meet("computed")
    work = dist.all_reduce(values, async_op=True)
    assert other.add_(1).sum().item() == 3000
    if job.rank == 0:
        job.meet("computed")
    work.wait()
    assert values.eq(4).all()


@on_ranks(2)
def test_inputs_may_be_dropped_while_their_copies_wait_for_an_earlier_call(job):
    def ones(count):
        return torch.ones(count, device="cuda")

    # The first round loads the kernels.
    for round_name in ["first", "second"]:
        scattered, gathered = ones(1000), ones(2000)
        if job.rank == 1 and round_name == "second":
            job.meet("overwritten")
        works = [
            dist.all_reduce(ones(10), async_op=True),
            dist.reduce_scatter(scattered, [ones(1000), ones(1000)], async_op=True),
            dist.all_gather_into_tensor(gathered, ones(2000)[::2], async_op=True),
        ]
        reused = [torch.full([count], 100.0, device="cuda") for count in [1000, 2000] * 8]
        torch.cuda.current_stream().synchronize()
        if job.rank == 0 and round_name == "second":
            job.meet("overwritten")
        for work in works:
            work.wait()
        assert scattered.eq(2).all()
        assert gathered.eq(1).all()
        del reused


@on_ranks(2)
def test_ctrl_c_interrupts_the_first_call(job):
    values = torch.ones(10, device="cuda")
    if job.rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(1)
        with pytest.raises(KeyboardInterrupt):
            dist.all_reduce(values)
    job.meet("interrupted")


@on_ranks(2)
def test_one_call_may_mix_devices_but_ranks_may_not(job):
    for source, target in [("cpu", "cuda"), ("cuda", "cpu")]:
        gathered = torch.empty(2, device=target)
        dist.all_gather_into_tensor(gathered, torch.tensor([job.rank + 1.0], device=source))
        assert gathered.tolist() == [1, 2]
    with pytest.raises(dist.DistBackendError, match="rank 0 has host memory, rank 1 has GPU memory"):
        dist.all_reduce(torch.ones(4, device=["cpu", "cuda"][job.rank]))


@on_ranks(2)
def test_sparse_tensors_objects_and_functional_collectives(job):
    sparse = torch.eye(3, device="cuda").to_sparse()
    dist.all_reduce(sparse)
    assert_close(sparse.to_dense(), 2 * torch.eye(3, device="cuda"))
    names = [None, None]
    dist.all_gather_object(names, f"rank {job.rank}")
    assert names == ["rank 0", "rank 1"]
    total = functional.all_reduce(torch.ones(3, device="cuda"), "sum", dist.group.WORLD)
    assert total.tolist() == [2, 2, 2]


@on_ranks(3, exits={2: 7})
def test_a_dead_rank_is_named_and_the_gpu_stays_usable(job):
    values = torch.ones(1 << 24, device="cuda")
    dist.all_reduce(values)
    job.meet("reduced")
    if job.rank == 2:
        os._exit(7)
    with pytest.raises(dist.DistBackendError, match="rank 2"):
        dist.all_reduce(values)
    torch.cuda.synchronize()
    assert torch.ones(3, device="cuda").sum().item() == 3


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(8, 2048), nn.Tanh(), nn.Linear(2048, 512), nn.Linear(512, 4)).cuda()


def assert_trains_as_one_process(job, parallel, tolerance=1e-5):
    alone = network()
    batches = torch.randn(4, 12, 8).cuda()
    for model, rows in [(alone, slice(None)), (parallel, slice(job.rank, None, job.size))]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for batch in batches:
            optimizer.zero_grad()
            model(batch[rows]).square().mean().backward()
            optimizer.step()
    whole = [each.full_tensor() if isinstance(each, DTensor) else each for each in parallel.parameters()]
    assert_close(whole, list(alone.parameters()), rtol=0, atol=tolerance)


@on_ranks(2, 4)
def test_ddp_and_fsdp_train_as_one_process_does(job):
    torch.cuda.set_device(0)
    assert_trains_as_one_process(job, DistributedDataParallel(network(), bucket_cap_mb=1))
    with torch.cuda.stream(torch.cuda.Stream()):
        hooked = DistributedDataParallel(network(), bucket_cap_mb=1)
        hooked.register_comm_hook(None, default_hooks.fp16_compress_hook)
        assert_trains_as_one_process(job, hooked, tolerance=1e-4)
    assert_trains_as_one_process(job, fully_shard(network(), mesh=init_device_mesh("cuda", (job.size,))))


def test_a_program_that_never_leaves_its_group_exits_cleanly(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import torch, torch.distributed as dist, troupe.torch\n"
        "dist.init_process_group('troupe')\n"
        "dist.all_reduce(torch.ones(1 << 20, device='cuda'), async_op=True)\n"
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, "--nproc-per-node=2", program], check=True, timeout=100)
