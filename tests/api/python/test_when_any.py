"""Waiting for the first of several futures."""

import asyncio
import queue
import weakref

import numpy as np
import pytest

import troupe
from support import eventually, fails, results

Pair = list[troupe.Communicator]


@pytest.mark.parametrize("seed", range(5))
def test_it_follows_the_order_in_which_calls_finish(pair: Pair, seed: int) -> None:
    pending = [pair[tag % 2].recv(bytearray(1), tag=tag) for tag in range(20)]
    for tag in np.random.default_rng(seed).permutation(20).tolist():
        first = troupe.when_any(pending)
        assert not first.done()
        pair[0].send(b"x", tag % 2, tag).result()
        finished = pending.pop(first.result())
        assert finished.done()
        assert finished.result().tag == tag


def test_it_gives_the_lowest_of_those_that_had_finished_or_failed(pair: Pair) -> None:
    futures = [pair[0].barrier(), pair[0].probe(timeout=0.01), pair[0].send(b"x", 1)]
    assert futures[1].wait(60)
    assert futures[2].wait(60)
    assert troupe.when_any(iter(futures)).result() == 1
    with fails("timeout", "timed out"):
        futures[1].result()


def test_cancelling_it_leaves_the_calls_and_their_callbacks_alone(pair: Pair) -> None:
    receive, seen = pair[0].recv(bytearray(1)), queue.SimpleQueue()
    first = troupe.when_any([receive])
    first.add_done_callback(lambda future: seen.put(future.cancel()))
    receive.add_done_callback(seen.put)
    assert first.cancel()
    assert seen.get(timeout=60) is True
    with fails("cancelled", "when_any"):
        first.result()
    nested = troupe.when_any([pair[1].probe(), troupe.when_any([receive])])
    pair[1].send(b"x", 0).result()
    assert (nested.result(), seen.get(timeout=60), receive.result().count) == (1, receive, 1)


def test_watched_futures_can_still_be_dropped(pair: Pair) -> None:
    first, second, unused = np.ones(10), np.ones(10), np.zeros(1)
    alive = weakref.ref(first)
    assert not troupe.when_any([pair[0].all_reduce(first, first), pair[0].recv(unused)]).done()
    del first
    assert alive() is not None
    results([pair[1].all_reduce(second, second), pair[1].send(np.ones(1), 0), pair[0].recv(np.zeros(1))])
    assert (second[0], unused[0]) == (2, 0)
    eventually(lambda: alive() is None)


def test_it_does_not_take_a_matched_message(pair: Pair) -> None:
    probe = pair[0].matched_probe()
    pair[1].send(b"x", 0).result()
    assert troupe.when_any([probe]).result() == 0
    assert probe.cancel()
    assert pair[0].recv(bytearray(1), timeout=60).result().count == 1


def test_it_can_be_awaited_with_a_timeout(pair: Pair) -> None:
    futures = [pair[0].recv(bytearray(1), tag=tag) for tag in range(2)]

    async def scenario() -> int:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(troupe.when_any(futures), 0.02)
        asyncio.get_running_loop().call_later(0.02, pair[1].send, b"x", 0, 1)
        return await troupe.when_any(futures)

    assert asyncio.run(scenario()) == 1
    assert not futures[0].done()


def test_it_needs_futures() -> None:
    with fails("invalid_argument", "no future"):
        troupe.when_any([])
    with pytest.raises(TypeError, match=r"troupe\.Future objects, not NoneType"):
        troupe.when_any([None])
