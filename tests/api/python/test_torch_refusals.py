"""Arguments that the backend refuses. The groups' timeout is far longer than a test may take."""

import pytest
import torch
import torch.distributed as dist

from ranks import on_ranks
from support import fails

ONES = torch.ones(2)
REFUSALS = {
    "ReduceOp.BAND on torch.float32": lambda group: dist.all_reduce(ONES, dist.ReduceOp.BAND, group),
    "ReduceOp.PREMUL_SUM": lambda group: dist.all_reduce(ONES, dist._make_nccl_premul_sum(2.0), group),
    "ReduceOp.MAX on a sparse": lambda group: dist.all_reduce(ONES.to_sparse(), dist.ReduceOp.MAX, group),
    "has 3 entries, but there are 2 ranks": lambda group: dist.all_gather([ONES] * 3, ONES, group),
    "do not divide up": lambda group: dist.all_to_all_single(ONES, ONES, [1, 2], [1, 1], group),
    "has 5 elements": lambda group: dist.all_gather_into_tensor(torch.ones(5), ONES, group),
}


@on_ranks(2, join=False)
def test_a_group_goes_on_after_a_call_that_every_rank_refused(job):
    job.join(seconds=1000)
    for text, call in REFUSALS.items():
        with pytest.raises((ValueError, RuntimeError), match=text):
            call(None)
        dist.all_reduce(count := torch.ones(1))
        assert count == 2


@on_ranks(2, join=False)
def test_a_peer_hears_at_once_why_a_call_was_refused(job):
    job.join(seconds=1000)
    for text, call in REFUSALS.items():
        group = dist.new_group()
        if job.rank == 1:
            with pytest.raises((ValueError, RuntimeError), match=text):
                call(group)
        with fails("mismatch", f"rank 1's arguments were refused: .*{text}", [1]):
            dist.all_reduce(torch.ones(2), group=group)
        job.meet(text)


@on_ranks(2, join=False)
def test_a_receiver_hears_at_once_why_a_send_was_refused(job):
    job.join(seconds=1000)
    if job.rank == 1:
        with pytest.raises(ValueError, match="list of one entry"):
            dist.group.WORLD.send([ONES, ONES], 0, 0)
    else:
        with fails("aborted", "rank 1's arguments were refused: .*list of one entry", [1]):
            dist.recv(torch.zeros(2), 1)
    job.meet("heard")


@on_ranks(2)
def test_an_output_that_cannot_be_written_fails_only_its_own_call(job):
    work = dist.all_gather_into_tensor(torch.ones(1).expand(2), torch.tensor([1.0 + job.rank]), async_op=True)
    with fails("invalid_argument", "output cannot be written.*share memory"):
        work.wait()
    assert work.is_completed()
    assert not work.is_success()
    dist.barrier()
    dist.all_gather_object(ranks := [None] * 2, job.rank)
    assert ranks == [0, 1]
