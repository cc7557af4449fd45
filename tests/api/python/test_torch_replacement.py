"""TROUPE_REPLACE_GLOO, `replace_gloo()` and `-m troupe.torch`."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ranks import HAS_BACKEND, needs_backend, on_ranks
from support import python, run

# It names neither Troupe nor a launcher. Rank 0 is spawned, and rank 1 runs the script again.
SCRIPT = """
import subprocess, sys
import torch, torch.distributed as dist

def work(rank):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    dist.all_reduce(count := torch.ones(1))
    assert (count, dist.get_backend()) == (2, "gloo")
    dist.destroy_process_group()

if sys.argv[1:] == ["again"]:
    work(1)
elif __name__ == "__main__":
    FIRST_LINE
    with subprocess.Popen([sys.executable, __file__, "again"]) as child:
        torch.multiprocessing.spawn(work)
    sys.exit(child.returncode)
"""


@pytest.mark.parametrize(
    ("variable", "launcher", "first_line", "replaced"),
    [
        ("1", [], "pass", True),
        ("", ["-m", "troupe.torch"], "pass", True),
        ("", [], "import troupe.torch; troupe.torch.replace_gloo()", True),
        ("0", [], "pass", False),
    ],
    ids=["variable", "module", "function", "off"],
)
def test_children_are_replaced_too(tmp_path, variable, launcher, first_line, replaced):
    (tmp_path / "train.py").write_text(SCRIPT.replace("FIRST_LINE", first_line))
    environment = os.environ | {"TROUPE_REPLACE_GLOO": variable, "TROUPE_TRACE": "trace-%r.json"}
    done = run([sys.executable, *launcher, "train.py"], cwd=tmp_path, env=environment)
    assert ["all_reduce" in trace.read_text() for trace in tmp_path.glob("trace-*")] == [True] * 2 * replaced
    assert "TROUPE_REPLACE_GLOO" not in done.stderr


def test_without_the_variable_pytorch_does_not_load_troupe():
    run(python("import sys, torch; assert 'troupe' not in sys.modules"))


@pytest.mark.parametrize("first", ["troupe", "troupe.torch", "torch.distributed"])
def test_the_variable_works_whatever_is_imported_first(first):
    script = f"""
        import {first}
        import torch.distributed as dist, troupe.torch
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        print(troupe.torch.communicator().size)
    """
    assert run(python(script), env=os.environ | {"TROUPE_REPLACE_GLOO": "yes"}).stdout == "1\n"


def test_a_value_that_is_neither_on_nor_off_is_an_error():
    environment = os.environ | {"TROUPE_REPLACE_GLOO": "troupe"}
    done = subprocess.run(python("import torch"), env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert 'TROUPE_REPLACE_GLOO is "troupe", but must be 1 or 0' in done.stderr


@on_ranks(2, join=False)
def test_gloo_is_replaced_however_it_is_asked_for(job):
    job.backend().replace_gloo()
    for name in ["gloo", "GLOO", "cpu:gloo", None] + ["cpu:gloo,cuda:fake"] * HAS_BACKEND:
        if name and "fake" in name:
            # PyTorch's fake backend stands in for NCCL, which needs a GPU.
            __import__("torch.testing._internal.distributed.fake_pg")
        job.join(name)
        for group in (None, dist.new_group(backend="gloo")):
            dist.all_reduce(count := torch.ones(1), group=group)
            assert count == job.backend().communicator(group).size == 2
        DistributedDataParallel(torch.nn.Linear(1, 1))(torch.ones(1)).backward()
        dist.monitored_barrier(dist.new_group(backend="gloo"))
        dist.destroy_process_group()


@needs_backend
@on_ranks(2, join=False)
def test_a_program_may_construct_gloos_class_itself(job):
    job.backend().replace_gloo()
    from torch.distributed.distributed_c10d import ProcessGroupGloo

    options = ProcessGroupGloo._Options()
    options._devices, options._timeout = [ProcessGroupGloo.create_device("127.0.0.1")], timedelta(seconds=100)
    ways = [{}, {"timeout": timedelta(seconds=100)}, {"options": options}]
    for number, keywords in enumerate(ways):
        store = dist.PrefixStore(str(number), job.store)
        backend = ProcessGroupGloo(store, job.rank, 2, **keywords)
        backend._set_sequence_number_for_group()
        backend.allreduce(count := torch.ones(1)).wait()
        backend.allreduce([count]).wait()

        # This is how vLLM and torchft make a group that torch.distributed does not know.
        group = dist.ProcessGroup(store, job.rank, 2)
        group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
        group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)
        del backend
        dist.all_reduce(count, group=group)
        assert (count, job.backend().communicator(group).size) == (8, 2)
        DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)(torch.ones(1)).backward()
        group.shutdown()
