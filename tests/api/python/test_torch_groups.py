"""The ways to make a group, and what a group offers besides collectives."""

import gc
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from ranks import HAS_BACKEND, needs_backend, on_ranks
from support import eventually, fails


def sum_of_ranks(group=None):
    dist.all_reduce(total := torch.tensor([dist.get_rank()]), group=group)
    return total.item()


@needs_backend
@on_ranks(2, join=False)
def test_a_mixed_string_gives_troupe_the_cpu(job):
    job.join("cpu:troupe,cuda:gloo")
    gc.collect()
    assert sum_of_ranks() == 1
    assert job.backend().communicator().size == 2
    assert isinstance(dist.group.WORLD._get_backend(torch.device("cuda")), dist.ProcessGroupGloo)


@pytest.mark.skipif(HAS_BACKEND, reason="only PyTorch before 2.14 uses the adapter")
@on_ranks(2)
def test_the_adapter_refuses_a_mixed_string(job):
    with pytest.raises(ValueError, match=r"needs PyTorch 2\.14"):
        dist.new_group(backend="cpu:troupe,cuda:gloo")
    assert sum_of_ranks(dist.new_group(backend="cpu:troupe")) == 1


@on_ranks(3, join=False)
def test_a_job_that_is_bound_to_a_gpu_can_have_cpu_groups(job):
    job.backend()
    job.join("gloo")
    # This is what `init_process_group("nccl", device_id=...)` leaves behind.
    dist.group.WORLD.bound_device_id = torch.device("cuda", 0)
    named = dist.new_group(backend="troupe")
    job.backend().replace_gloo()
    for group in [named, dist.new_group(backend="gloo")]:
        assert job.backend().communicator(group).size == dist.get_world_size(group)
        assert sum_of_ranks(group) == 3


@pytest.mark.skipif(torch.__version__ < "2.15", reason="this PyTorch splits only groups on an accelerator")
@on_ranks(4)
def test_split_group_nests_and_leaves_ranks_out(job):
    for _ in range(2):
        half = dist.split_group(split_ranks=[[0, 2], [1, 3]])
        gc.collect()
        assert sum_of_ranks(half) == (2, 4)[job.rank % 2]
        assert sum_of_ranks(dist.split_group(half, [[0], [1]])) == job.rank
    three = dist.split_group(split_ranks=[[1, 2, 3]], timeout=timedelta(seconds=0.5))
    if job.rank > 0:
        assert sum_of_ranks(three) == 6
    if job.rank == 1:
        with fails("timeout", "global rank 3", [3]):
            dist.recv(torch.zeros(1), 3, three)
    assert sum_of_ranks() == 6


@on_ranks(4)
def test_monitored_barrier_names_all_late_ranks(job):
    dist.monitored_barrier()
    dist.monitored_barrier(timeout=timedelta(seconds=50), wait_all_ranks=True)
    job.meet("passed")
    if job.rank in (0, 2):
        with pytest.raises(RuntimeError, match="ranks 1, 3"):
            dist.monitored_barrier(timeout=timedelta(seconds=2), wait_all_ranks=True)
    job.meet("timed out")


@on_ranks(2)
def test_sequence_numbers_count_calls_as_gloos_do(job):
    def numbers(group):
        seen = [group._get_sequence_number_for_group()]
        for call in (sum_of_ranks, dist.barrier):
            call(group)
            seen.append(group._get_sequence_number_for_group())
        return seen

    assert numbers(dist.new_group()) == numbers(dist.new_group(backend="gloo")) == [0, 1, 2]


@on_ranks(2)
def test_a_group_has_a_store_of_its_own(job):
    store = dist.new_group().get_group_store()
    store.set(f"from {job.rank}", "hello")
    assert store.get(f"from {1 - job.rank}") == b"hello"
    assert not dist.group.WORLD.get_group_store().check([f"from {job.rank}"])


@on_ranks(2)
def test_an_isend_times_out_only_while_it_is_waited_for(job):
    group, message = dist.new_group(), torch.full([1 << 22], job.rank)
    group.set_timeout(timedelta(seconds=1))
    if job.rank == 0:
        sending = dist.isend(message, 1, group)
        time.sleep(1.5)
        job.meet("late")
        eventually(sending.is_completed)
        sending.wait()
        with fails("timeout", "rank 1 has not received.*timeout=", [1]):
            dist.send(message, 1, group)
    else:
        job.meet("late")
        dist.irecv(message, 0, group).wait(timedelta(seconds=100))
        assert not message.any()
    job.meet("done")


@on_ranks(2)
def test_a_symmetric_tensor_is_an_ordinary_one_to_pytorch(job):
    tensor = job.backend().symmetric_empty((512, 1024), dtype=torch.bfloat16)
    assert (tensor.shape, tensor.dtype) == ((512, 1024), torch.bfloat16)
    view = tensor.fill_(job.rank + 1)[:256]
    del tensor
    gc.collect()
    dist.all_reduce(view)
    assert job.backend().symmetric_empty(0).numel() == 0
    with pytest.raises(ValueError, match="does not serve"):
        job.backend().symmetric_empty(1, group=dist.new_group(backend="gloo"))
    dist.destroy_process_group()
    assert (view == 3).all()
