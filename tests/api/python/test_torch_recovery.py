"""Going on without a killed rank, and taking new ranks in."""

import os
import signal
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ranks import needs_backend, on_ranks
from support import eventually, fails

pytestmark = needs_backend
KILLED = -signal.SIGKILL


def members(job, group=None):
    """Returns the job's ranks in the order of the group."""
    everyone = torch.zeros(dist.get_world_size(group), dtype=torch.int64)
    dist.all_gather_into_tensor(everyone, torch.tensor([job.rank]), group)
    assert everyone[dist.get_rank(group)] == job.rank
    return everyone.tolist()


def kill(job, victim, group=None):
    """Returns once this rank has seen the group fail."""
    job.meet(f"killing {victim}", members(job, group))
    if job.rank == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match="died"):
        members(job, group)


def reconfigure(job, uuid, ranks, group=None):
    job.store.set(f"handle/{uuid}/{job.rank}", dist._get_reconfigure_handle(group))
    handles = [job.store.get(f"handle/{uuid}/{rank}").decode() for rank in ranks]
    dist._reconfigure(uuid, handles, group=group, timeout=timedelta(seconds=100)).wait()


def join_alone(job):
    dist.init_process_group("troupe", store=job.store, rank=0, world_size=1, enable_reconfigure=True)


def mean_by_ddp(value):
    model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    model(torch.tensor([float(value)])).backward()
    return model.module.weight.grad.item()


@on_ranks(4, exits={0: KILLED, 2: KILLED})
def test_shrink_group_drops_killed_ranks_one_after_another(job):
    kill(job, 0)
    dist.shrink_group([0], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    assert members(job) == [1, 2, 3]
    kill(job, 2)
    dist.shrink_group([1])
    assert members(job) == [1, 3]
    assert mean_by_ddp(job.rank) == 2
    assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1]
    assert members(job, dist.new_group()) == [1, 3]


@on_ranks(4, exits={2: KILLED})
def test_a_subgroup_shrinks_too(job):
    group = dist.new_group([1, 2, 3])
    if job.rank > 0:
        kill(job, 2, group)
        shrunk = dist.shrink_group([1], group)
        assert members(job, shrunk) == dist.get_process_group_ranks(shrunk) == [1, 3]


@on_ranks(3)
def test_a_rank_that_is_only_stuck_can_be_dropped(job):
    dist.group.WORLD.set_timeout(timedelta(seconds=0.5))
    if job.rank != 1:
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            members(job)
        dist.group.WORLD.set_timeout(timedelta(seconds=100))
        dist.shrink_group([1])
        assert members(job) == [0, 2]
    job.meet("shrunk")


@on_ranks(4, exits={0: KILLED, 2: KILLED})
def test_a_rank_that_is_lost_before_it_shrinks_is_named_by_its_old_number(job):
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    job.meet("wrapped")
    if job.rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="rank 0 died"):
        model(torch.ones(1)).backward()
    with fails("peer_lost", "rank 0 died", [0]):
        dist.barrier()
    job.meet("failed", [1, 2, 3])
    if job.rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.group.WORLD.set_timeout(timedelta(seconds=3))
    with fails("timeout", "global rank 2", [2]):
        dist.shrink_group([0])
    dist.group.WORLD.set_timeout(timedelta(seconds=100))
    dist.shrink_group([0, 2])
    assert members(job) == [1, 3]


@on_ranks(3, join=False, exits={1: KILLED})
def test_shrinking_does_not_wait_for_the_frozen_rank_that_it_drops(job):
    os.environ["TROUPE_PEER_TIMEOUT"] = "1000"
    job.join(seconds=1000)
    members(job)
    if job.rank == 1:
        job.store.set("process", str(os.getpid()))
        job.meet("joined")
        os.kill(os.getpid(), signal.SIGSTOP)
    job.meet("joined")
    frozen = int(job.store.get("process"))
    eventually(lambda: "(stopped)" in Path(f"/proc/{frozen}/status").read_text())
    dist.shrink_group([1])
    assert members(job) == [0, 2]
    if job.rank == 0:
        os.kill(frozen, signal.SIGKILL)


@on_ranks(3, exits={2: KILLED})
def test_a_reconfigured_subgroup_keeps_its_global_ranks(job):
    group = dist.new_group([1, 2])
    if job.rank > 0:
        reconfigure(job, 1, [2, 1], group)
        assert members(job, group) == dist.get_process_group_ranks(group) == [2, 1]
        kill(job, 2, group)
        with fails("peer_lost", "global rank 2", [2]):
            dist.barrier(group)


@on_ranks(4, join=False, exits={0: KILLED})
def test_reconfigure_drops_a_killed_rank_and_takes_in_a_new_one(job):
    join_alone(job)
    with pytest.raises(dist.DistBackendError, match="no members yet"):
        dist.barrier()
    if job.rank != 3:
        reconfigure(job, 1, [0, 1, 2])
        assert members(job) == [0, 1, 2]
        kill(job, 0)
        reconfigure(job, 2, [2, 1])
        assert (members(job), mean_by_ddp(job.rank)) == ([2, 1], 1.5)
    reconfigure(job, 3, [1, 3, 2])
    assert (members(job), mean_by_ddp(3 * job.rank)) == ([1, 3, 2], 6)
    assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1, 2]
    assert members(job, dist.new_group()) == [1, 3, 2]


@on_ranks(2, join=False)
def test_a_failed_reconfigure_can_be_followed_by_another(job):
    join_alone(job)
    own = dist._get_reconfigure_handle()
    for text, handles in {"twice": [own, own], "own handle": ["troupe:0"], "not from": [own, "x"]}.items():
        with pytest.raises(ValueError, match=text):
            dist._reconfigure(1, handles)
    with fails("timeout", "rank 1 did not join", [1]):
        dist._reconfigure(10 + job.rank, [own, "troupe:0"], timeout=timedelta(seconds=0.1))
    reconfigure(job, 2, [0, 1])
    assert members(job) == [0, 1]


@on_ranks(2, join=False)
def test_reconfiguring_many_times_leaks_nothing(job):
    def resources():
        return len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))

    join_alone(job)
    for uuid in range(60):
        reconfigure(job, uuid, [uuid % 2, 1 - uuid % 2])
        assert members(job) == [uuid % 2, 1 - uuid % 2]
        if uuid == 9:
            early = resources()
    assert resources() < early + 25
