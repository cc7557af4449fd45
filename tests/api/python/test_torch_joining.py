"""How the backend is found, and how its ranks meet and part."""

import contextlib
import os
import sys
import threading
import time
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from ranks import on_ranks
from support import PROGRAM, eventually, fails, python, run


def assert_all_are_here(job, group=None):
    dist.all_reduce(count := torch.ones(1), group=group)
    assert count == job.size


@pytest.mark.skipif(torch.__version__ < "2.14", reason="this PyTorch reads no entry points")
@on_ranks(2, join=False)
def test_the_entry_point_makes_the_import_needless(job):
    assert "troupe.torch" not in sys.modules
    job.join()
    assert_all_are_here(job)


def progress_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # the thread may have just ended
            names.append((task / "comm").read_text().strip())
    return names.count("troupe-progress")


def use_every_lane(job, group):
    assert_all_are_here(job, group)
    sent = dist.isend(torch.ones(1), (job.rank + 1) % job.size, group)
    dist.recv(torch.zeros(1), (job.rank - 1) % job.size, group)
    sent.wait()


@on_ranks(3)
def test_more_groups_take_no_more_threads_or_descriptors(job):
    use_every_lane(job, None)
    descriptors = len(os.listdir("/proc/self/fd"))
    groups = [dist.new_group() for _ in range(30)]
    for group in groups:
        use_every_lane(job, group)
    assert progress_threads() == 1
    eventually(lambda: len(os.listdir("/proc/self/fd")) < descriptors + 10)
    job.meet("counted")


@on_ranks(3)
def test_an_aborted_group_leaves_the_others_working(job):
    doomed, pair = dist.new_group(), dist.new_group([0, 2])
    job.meet("joined")
    if job.rank == 1:
        doomed.abort()
    else:
        with fails("aborted", "rank 1", [1]):
            assert_all_are_here(job, doomed)
        dist.all_reduce(ranks := torch.tensor([job.rank]), group=pair)
        assert ranks == 2
    assert_all_are_here(job)
    assert_all_are_here(job, dist.new_group())
    assert progress_threads() == 1


def test_the_watchdog_stops_just_as_it_is_due_to_poll():
    """A process stops it at exit. Here the main thread keeps the GIL while the watchdog's sleep runs out."""
    script = """
        import faulthandler, sys, time
        import torch, torch.distributed as dist
        from troupe.torch import _watchdog

        dist.init_process_group("troupe", store=dist.HashStore(), rank=0, world_size=1)
        faulthandler.dump_traceback_later(60, exit=True)
        sys.setswitchinterval(100)
        dist.all_reduce(torch.ones(4), async_op=True).wait()
        time.sleep(_watchdog._SECONDS_BETWEEN_POLLS / 5)
        end = time.monotonic() + 3 * _watchdog._SECONDS_BETWEEN_POLLS
        while time.monotonic() < end:
            pass
        _watchdog.watchdog.stop()
        print("stopped")
    """
    assert run(python(script)).stdout == "stopped\n"


def test_a_rank_may_end_without_destroying_its_group(tmp_path):
    """It imports Troupe before PyTorch, too, which must still get the C++ runtime that it was built for."""
    script = """
        import os, sys, time, troupe
        import torch, torch.distributed as dist, troupe.torch
        troupe.torch._leaving.GRACE = 100
        rank = int(os.environ["RANK"])
        dist.init_process_group("troupe", "file://" + os.path.abspath("store"), rank=rank, world_size=2)
        if rank == 0:
            dist.isend(torch.ones(1 << 20), 1)
            open("ending", "w").close()
            sys.exit()
        while not os.path.exists("ending"):
            time.sleep(0.01)
        time.sleep(1)
        dist.recv(ones := torch.zeros(1 << 20), 0)
        print(ones.sum().item())
    """
    assert run([PROGRAM, "run", "-n", "2", "--", *python(script)], cwd=tmp_path).stdout == "1048576.0\n"


@on_ranks(2, destroy=False)
def test_so_may_a_forked_rank_once_its_threads_have_ended(job):
    job.backend()._leaving.GRACE = 100

    def send_last():
        threading.main_thread().join()
        dist.isend(torch.ones(1 << 20), 1)
        job.meet("ending")

    if job.rank == 0:
        threading.Thread(target=send_last).start()
    else:
        job.meet("ending")
        time.sleep(1)
        dist.recv(ones := torch.zeros(1 << 20), 0)
        assert ones.all()


@on_ranks(2, destroy=False)
def test_a_failure_that_nobody_waited_for_is_a_warning_at_the_end(job):
    for _ in range(2):
        dist.all_reduce(torch.ones(1 + job.rank), async_op=True)
        time.sleep(0.3)
    with pytest.warns(match="no call has reported this error"):
        dist.destroy_process_group()


@on_ranks(2)
def test_a_failure_that_was_reported_is_no_warning_at_the_end(job):
    if job.rank == 0:
        dist.group.WORLD.set_timeout(timedelta(seconds=0.2))
        with fails("timeout", "rank 1", [1]):
            dist.all_reduce(torch.ones(1))
        warnings.simplefilter("error")
        dist.destroy_process_group()
    job.meet("destroyed")


def give_up_during(job, call):
    job.backend()._leaving.GRACE = 0.1
    if job.rank == 0:
        call()
        sys.exit(1)
    with fails("aborted", "rank 0", [0]):
        dist.recv(torch.zeros(1), 0, tag=1)


@on_ranks(2, destroy=False, exits={0: 1})
def test_a_rank_that_gives_up_is_not_held_by_its_send(job):
    give_up_during(job, lambda: dist.isend(torch.ones(1 << 22), 1))


@on_ranks(2, destroy=False, exits={0: 1})
def test_a_rank_that_gives_up_is_not_held_by_its_collective(job):
    give_up_during(job, lambda: dist.all_reduce(torch.ones(1), async_op=True))


@on_ranks(*[2] * 5, destroy=False, exits={0: 1})
def test_its_peers_hear_the_cause_though_another_thread_was_waiting(job):
    """That thread holds the loop, so the abort races with the end of the process."""

    def wait_in_another_thread():
        work = dist.all_reduce(torch.ones(1), async_op=True)
        threading.Thread(target=work.wait, daemon=True).start()
        time.sleep(0.02)

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    give_up_during(job, wait_in_another_thread)
