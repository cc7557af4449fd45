"""Waiting, awaiting, cancelling and dropping."""

import asyncio
import queue
import signal
import subprocess
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import eventually, fails, python, results, run


def test_several_threads_wait_for_one_future_without_the_gil(pair):
    future = pair[0].recv(np.zeros(1))
    with ThreadPoolExecutor(4) as pool:
        waits = [pool.submit(future.result) for _ in range(4)]
        assert not future.wait(0.1)
        assert not future.done()
        pair[1].send(np.ones(1), 0).result()
    assert all(got is future.result() for got in results(waits))
    assert future.done()
    assert not future.cancel()


def test_cancelling_a_receive_wakes_its_waiter_and_leaves_the_message(pair):
    out = np.zeros(1)
    future = pair[0].recv(out)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(future.result)
        assert not future.wait(0.1)
        assert future.cancel()
        with fails("cancelled", "cancelled"):
            waiting.result()
    pair[0].recv(out)  # dropped, and so withdrawn
    later = np.zeros(1)
    results([pair[1].send(np.ones(1), 0), pair[0].recv(later)])
    assert (out[0], later[0]) == (0, 1)


def test_a_receive_that_has_matched_is_not_reported_as_cancelled(pair):
    sent, out = np.ones(1 << 23), np.zeros(1 << 23)
    sending = pair[1].send(sent, 0)
    future = pair[0].recv(out)
    eventually(lambda: out[0] == 1)
    assert not future.cancel()
    assert future.result().count == len(sent)
    assert (out == 1).all()
    sending.result()


def test_a_dropped_collective_goes_on_and_holds_its_buffers_until_then(pair):
    first, second = np.ones(1000), np.ones(1000)
    alive = weakref.ref(first)
    assert not pair[0].all_reduce(first, first).cancel()
    del first
    assert alive() is not None
    pair[1].all_reduce(second, second).result()
    assert (second == 2).all()
    eventually(lambda: alive() is None)


def test_a_buffer_cannot_be_resized_until_its_call_has_finished(pair):
    out = bytearray(1)
    future = pair[0].recv(out)
    with pytest.raises(BufferError):
        out.clear()
    results([pair[1].send(b"x", 0), future])
    out += b"y"
    assert out == b"xy"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_callbacks_run_in_order_even_after_one_raises(pair):
    seen = queue.SimpleQueue()
    future = pair[0].barrier()
    future.add_done_callback(lambda _: seen.put(1) or 1 / 0)
    future.add_done_callback(seen.put)
    assert seen.empty()
    pair[1].barrier().result()
    assert (seen.get(timeout=60), seen.get(timeout=60)) == (1, future)
    future.add_done_callback(lambda _: seen.put(3))
    assert seen.get_nowait() == 3


def test_awaiting_lets_other_tasks_run(pair):
    async def rank_sum(rank):
        await asyncio.sleep(0.05 * rank.rank)
        values = np.full(4, rank.rank + 1)
        await rank.all_reduce(values, values)
        return values.tolist()

    async def both():
        return await asyncio.gather(*map(rank_sum, pair))

    assert asyncio.run(both()) == [[3] * 4] * 2


def test_awaiting_passes_errors_up_and_cancellation_down(pair):
    async def scenario():
        receive = pair[0].recv(np.zeros(1))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(receive, 0.05)
        with fails("cancelled", "cancelled"):
            await receive
        asyncio.get_running_loop().call_later(0.05, pair[1].abort)
        with fails("aborted", "rank 1", [1]):
            await pair[0].barrier()

    asyncio.run(scenario())


def test_a_message_that_arrives_as_a_timeout_expires_is_delivered(pair):
    async def scenario():
        receive = pair[0].recv(np.zeros(1))

        def send_as_time_runs_out():
            time.sleep(0.1)
            asyncio.get_running_loop().call_soon(lambda: results([pair[1].send(np.ones(1), 0), receive]))

        asyncio.get_running_loop().call_later(0.01, send_as_time_runs_out)
        received = await asyncio.wait_for(receive, 0.1)
        # The timeout must leave no cancellation behind.
        await asyncio.sleep(0.01)
        return received.count

    assert asyncio.run(scenario()) == 1


def test_a_task_that_is_cancelled_as_its_message_arrives_gets_it_and_then_stops(pair):
    receives, sources = [], []

    async def listen():
        while True:
            receives.append(pair[0].recv(np.zeros(1)))
            sources.append((await receives[-1]).source)

    async def scenario():
        task = asyncio.create_task(listen())
        await asyncio.sleep(0)
        results([pair[1].send(np.ones(1), 0), *receives])
        task.cancel()
        await asyncio.wait([task], timeout=60)
        return task.cancelled()

    assert asyncio.run(scenario())
    assert sources == [1]


@pytest.mark.parametrize(
    "wait",
    [
        "ranks[0].barrier().result()",
        "ranks[0].recv(bytearray(1)).result()",
        "ranks[0].barrier(), ranks[0].close()",
        "troupe.Communicator.from_root_info(troupe.RootInfo.create('127.0.0.1'), 0, 2)",
    ],
)
def test_ctrl_c_ends_a_wait(wait):
    script = f"""
        import os, signal, threading, troupe
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ranks = troupe.Communicator.in_process(2)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        {wait}
    """
    done = subprocess.run(python(script), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


def test_python_exits_cleanly_beside_a_waiting_daemon_and_a_pending_callback():
    script = """
        import threading, time, troupe
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                self.rank.abort()
                sleep(0.3)
        ranks = troupe.Communicator.in_process(2)
        threading.Thread(target=ranks[0].recv(bytearray(1)).result, daemon=True).start()
        ranks[0].barrier().add_done_callback(print)
        last = SlowToGo()
        last.rank = ranks[1]
    """
    done = run(python(script))
    assert done.stdout + done.stderr == ""


def test_a_forked_child_can_drop_its_parents_futures():
    script = """
        import os, sys, troupe
        ranks = troupe.Communicator.in_process(2)
        future = ranks[0].barrier()
        if os.fork() == 0:
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), ranks[1].barrier().result(), future.result())
    """
    assert run(python(script)).stdout == "7 None None\n"
