"""What the backend does beside the arithmetic: objects, messages, groups, futures, refusals and faults."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from ranks import on_ranks
from support import eventually, fails


@on_ranks(3)
def test_object_collectives(job):
    things = [{"rank": rank, "text": "x" * 100 * rank} for rank in range(3)]
    own, is_root = things[job.rank], job.rank == 1
    dist.all_gather_object(gathered := [None] * 3, own)
    assert gathered == things
    dist.gather_object(own, gathered := [None] * 3 if is_root else None, dst=1)
    assert gathered == (things if is_root else None)
    dist.broadcast_object_list(one := [own], src=2)
    assert one == [things[2]]
    dist.scatter_object_list(one := [None], things if is_root else None, src=1)
    assert one == [own]
    if job.rank == 0:
        dist.send_object_list([own], dst=2)
    if job.rank == 2:
        assert (dist.recv_object_list(one, src=0), one) == (0, [things[0]])


@on_ranks(3)
def test_batch_isend_irecv_goes_round_a_ring(job):
    before, after = (job.rank - 1) % 3, (job.rank + 1) % 3
    sent, received = torch.full([1 << 18], job.rank), torch.full([1 << 18], -1)
    transfers = [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, received, before)]
    for work in dist.batch_isend_irecv(transfers):
        work.wait()
    assert (received == before).all()


@on_ranks(3)
def test_a_subgroup_works_in_global_ranks_even_in_its_errors(job):
    group = dist.new_group([1, 2])
    if job.rank > 0:
        dist.broadcast(value := torch.tensor(job.rank), src=2, group=group)
        assert (value, dist.get_backend(group)) == (2, "troupe")
    if job.rank == 2:
        dist.send(value, 1, group)
        dist.recv(value, 1, group)
        group.abort()
    if job.rank == 1:
        assert dist.recv(value, group=group) == 2
        with fails("aborted", "rank 1 is global rank 2", [2]):
            dist.send(value, 2, group)
            dist.barrier(group)
    dist.barrier()


@on_ranks(2)
def test_every_way_to_learn_that_a_call_has_finished_delivers_its_output(job):
    ways = [
        lambda work: work.wait(timedelta(seconds=100)),
        lambda work: eventually(work.is_completed),
        lambda work: work.get_future().wait(),
        lambda work: dist.barrier(),
    ]
    for number, way in enumerate(ways):
        strided = torch.ones(4, 2, requires_grad=True)[:, 0].detach().requires_grad_()
        if job.rank == 0:
            work = dist.all_reduce(strided, async_op=True)
            assert not work.is_completed()
            with fails("timeout", "goes on"):
                work.wait(timedelta(milliseconds=10))
        job.meet(number)
        if job.rank == 1:
            work = dist.all_reduce(strided, async_op=True)
        way(work)
        assert strided.tolist() == [2] * 4
        assert work.get_future().then(lambda done: done.value()[0].sum()).wait() == 8


@on_ranks(2)
def test_what_gloo_lacks(job):
    dist.all_reduce(mean := torch.tensor([job.rank + 1.0]), dist.ReduceOp.AVG)
    dist.all_gather(uneven := [torch.zeros(0), torch.zeros(2)], torch.ones(2 * job.rank))
    dist.broadcast(tiny := torch.tensor([job.rank + 1.0]).to(torch.float8_e4m3fn), 1)
    assert_close(
        [mean, *uneven, tiny.float()], [torch.tensor(items) for items in ([1.5], [], [1.0, 1.0], [2.0])]
    )


@on_ranks(2)
def test_a_lazily_conjugated_tensor_counts_by_its_values(job):
    value = torch.tensor([1 + 2j]).conj() if job.rank == 0 else torch.tensor([5j])
    dist.group.WORLD.allreduce([value]).wait()
    assert value.item() == 1 + 3j
    dist.all_reduce(negated := torch.tensor([2j]).conj().imag)
    assert negated.item() == -4
    dist.all_gather(parts := [torch.zeros(1), torch.zeros(1)], negated, dist.new_group(backend="gloo"))
    assert parts == [-4, -4]


@pytest.mark.skipif(
    "2.14" <= torch.__version__ < "2.16", reason="this PyTorch keeps the call from Python backends"
)
@on_ranks(2)
def test_gather_into_one_tensor(job):
    options = dist.GatherOptions()
    options.rootRank = 1
    whole = torch.zeros(2 * job.rank)
    dist.group.WORLD.gather_single(whole, torch.tensor([job.rank + 5.0]), options).wait()
    assert whole.tolist() == [5, 6] * job.rank


@on_ranks(2)
def test_timeouts_name_the_late_rank(job):
    dist.group.WORLD.set_timeout(timedelta(seconds=0.2))
    if job.rank == 0:
        with fails("timeout", "nothing came from rank 1", [1]):
            dist.recv(torch.zeros(1), 1)
        with fails("timeout", "rank 1", [1]) as caught:
            dist.all_reduce(torch.zeros(1))
        assert isinstance(caught.value, dist.DistBackendError)
    job.meet("timed out")


@on_ranks(2)
def test_a_mismatch_fails_the_future_with_its_cause(job):
    work = dist.all_reduce(torch.zeros(3 + job.rank), async_op=True)
    with pytest.raises(RuntimeError, match="count"):
        work.get_future().wait()
    assert work.is_completed()
    assert not work.is_success()
    assert sorted(work.exception().culprits) == [0, 1]


@on_ranks(2)
def test_aborting_fails_the_other_ranks_pending_call(job):
    work = dist.barrier(async_op=True) if job.rank == 0 else None
    job.meet("pending")
    if work is None:
        dist.distributed_c10d._abort_process_group()
    else:
        with fails("aborted", "rank 1", [1]):
            work.wait()
