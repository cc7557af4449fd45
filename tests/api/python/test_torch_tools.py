"""PyTorch's tracers and debugging tools, which see a call only if it goes through the dispatcher."""

import os
import pickle

import pytest
import torch
import torch.distributed as dist
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor.debug import CommDebugMode
from torch.fx.experimental.proxy_tensor import make_fx

from ranks import HAS_BACKEND, needs_backend, on_ranks
from support import eventually


class Total(torch.nn.Module):
    def forward(self, values):
        total = values * 2
        dist.all_reduce(total)
        return total + 1


TRACERS = {
    "make_fx": lambda example: make_fx(Total())(example),
    "make_fx with fake tensors": lambda example: make_fx(Total(), tracing_mode="fake")(example),
    "make_fx before dispatch": lambda example: make_fx(Total(), pre_dispatch=True)(example),
    "export": lambda example: torch.export.export(Total(), (example,)).module(),
    "compile": lambda example: torch.compile(Total(), backend="aot_eager", fullgraph=True),
}


@needs_backend
@on_ranks(2)
def test_a_traced_graph_keeps_its_all_reduce(job):
    for name, trace in TRACERS.items():
        graph = trace(torch.zeros(3))
        assert graph(torch.full([3], job.rank + 1.0)).tolist() == [7] * 3, name


@pytest.mark.skipif(HAS_BACKEND, reason="only PyTorch before 2.14 uses the adapter")
@on_ranks(2)
def test_the_adapter_gives_a_whole_graph_or_raises(job):
    refused = []
    for name, trace in TRACERS.items():
        try:
            graph = trace(torch.zeros(3))
        except RuntimeError as error:
            refused.append(str(error))
            continue
        assert graph(torch.full([3], job.rank + 1.0)).tolist() == [7] * 3, name
    assert len(refused) >= 3
    assert all("cannot be traced" in text for text in refused)
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(Total(), torch.zeros(3))


@needs_backend
@on_ranks(2)
def test_fake_and_meta_tensors_send_nothing(job):
    if job.rank == 0:
        dist.all_reduce(torch.ones(3, device="meta"))
        with FakeTensorMode():
            dist.all_gather_into_tensor(torch.empty(6), torch.ones(3))
    dist.all_reduce(count := torch.ones(1))
    assert count == 2


@needs_backend
@on_ranks(2)
def test_the_profiler_and_comm_debug_mode_see_calls(job):
    with torch.profiler.profile() as profile, CommDebugMode() as counter:
        dist.all_reduce(torch.ones(3))
        dist.broadcast(torch.ones(3), 0)
    assert {"c10d::allreduce_", "c10d::broadcast_"} <= {event.name for event in profile.events()}
    assert counter.get_comm_counts() == {torch.ops.c10d.allreduce_: 1, torch.ops.c10d.broadcast_: 1}


@needs_backend
@on_ranks(1, join=False)
def test_the_nan_check_refuses_a_nan(job):
    os.environ["TORCH_DIST_NAN_CHECK"] = "1"
    job.join()
    dist.all_reduce(torch.ones(1))
    with pytest.raises(RuntimeError, match="NaN"):
        dist.all_reduce(torch.tensor([float("nan")]))


def recorded_calls(name):
    """Returns the shapes of each recorded call's inputs, and whether the call has finished."""
    arguments = {"backend": name} if torch.__version__ >= "2.15" else {}
    trace = pickle.loads(torch._C._distributed_c10d._dump_fr_trace(**arguments))
    return [(entry["input_sizes"], entry["retired"]) for entry in trace["entries"]]


def check_flight_recorder(job, name):
    job.join(name)
    name = dist.group.WORLD._get_backend(torch.device("cpu")).name()
    dist.all_reduce(torch.ones(3))
    if job.rank == 0:
        dist.all_reduce(torch.ones(5), async_op=True)
        # Older releases retire an entry as soon as its call has started.
        assert recorded_calls(name) == [([[3]], True), ([[5]], torch.__version__ < "2.16")]
    job.meet("looked")
    if job.rank == 1:
        dist.all_reduce(torch.ones(5))
    eventually(lambda: recorded_calls(name) == [([[3]], True), ([[5]], True)])


@needs_backend
@on_ranks(2, join=False)
def test_the_flight_recorder_lists_calls(job):
    check_flight_recorder(job, "troupe")


@needs_backend
@on_ranks(2, join=False)
def test_the_flight_recorder_lists_them_under_gloos_name_too(job):
    job.backend().replace_gloo()
    check_flight_recorder(job, "gloo")


@needs_backend
@on_ranks(2, join=False)
def test_detailed_debugging_checks_the_calls(job):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    job.join()
    dist.all_reduce(count := torch.ones(1))
    assert (count, job.backend().communicator().size) == (2, 2)
    with pytest.raises(RuntimeError, match="mismatch between collectives"):
        dist.all_reduce(torch.ones(1 + job.rank))


@on_ranks(2)
def test_the_groups_shorthand_methods(job):
    group, own = dist.group.WORLD, float(job.rank + 1)
    group.allreduce(total := torch.tensor([own])).wait()
    group.allreduce([most := torch.tensor([own])], dist.ReduceOp.MAX).wait()
    group.broadcast(last := torch.tensor([own]), 1).wait()
    group.allgather(parts := [torch.zeros(1), torch.zeros(1)], torch.tensor([own])).wait()
    group.reduce_scatter(share := torch.zeros(1), parts).wait()
    group.alltoall_base(swapped := torch.zeros(2), torch.tensor([own, own]), [], []).wait()
    group.barrier().wait()
    assert (total, most, last, parts, share, swapped.tolist()) == (3, 2, 2, [1, 2], 2 * own, [1, 2])


@needs_backend
@on_ranks(2)
def test_the_shorthands_that_have_a_root(job):
    group, own = dist.group.WORLD, float(job.rank + 1)
    parts = [torch.zeros(1), torch.zeros(1)] if job.rank == 0 else []
    group.reduce(at_root := torch.tensor([own]), 0).wait()
    group.gather(parts, torch.tensor([own]), 0).wait()
    group.scatter(part := torch.zeros(1), parts, 0).wait()
    assert (at_root, part) == ((3, 2)[job.rank], own)
