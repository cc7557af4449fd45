"""Tags, probes, matched messages and batches."""

import asyncio
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import troupe
from support import eventually, fails, results
from troupe import Recv, Send

Pair = list[troupe.Communicator]


def test_any_tag_takes_messages_in_the_order_of_sending(pair: Pair) -> None:
    results(pair[1].send(b"x", 0, tag) for tag in (9, 2, 5))
    assert [pair[0].recv(bytearray(1), 1, None).result().tag for _ in range(3)] == [9, 2, 5]


def test_a_probe_can_be_cancelled_and_takes_nothing(pair: Pair) -> None:
    assert pair[0].probe().cancel()
    with fails("timeout", "timed out"):
        pair[0].probe(timeout=0.05).result()
    waiting = pair[0].probe(tag=None)
    pair[1].send(np.ones(3, "c8"), 0, 4).result()
    for probed in results([waiting, pair[0].probe(1, 4)]):
        assert (probed.source, probed.count, probed.tag, probed.nbytes) == (1, 3, 4, 24)
    assert pair[0].recv(np.zeros(3, "c8"), 1, 4).result().count == 3


def test_threads_share_messages_of_unknown_sizes(pair: Pair) -> None:
    def receive(_: int) -> int:
        message = pair[0].matched_probe(tag=None).result()
        out = np.zeros(message.count, int)
        assert pair[0].recv(out, message).result().tag == message.tag
        assert out.tolist() == [message.tag] * (message.tag * 20)
        return message.tag

    with ThreadPoolExecutor(8) as pool:
        tags = pool.map(receive, range(300))
        results(pair[1].send(np.full(tag * 20, tag), 0, tag) for tag in range(300))
        assert sorted(tags) == list(range(300))


@pytest.mark.parametrize("way", ["cancel", "drop the future", "release", "drop the message"])
def test_a_matched_message_that_is_given_up_goes_to_the_next_receive(pair: Pair, way: str) -> None:
    future = pair[0].matched_probe()
    pair[1].send(b"x", 0).result()
    assert future.wait(60)
    receive = pair[0].recv(out := bytearray(1))
    assert not receive.wait(0.05)
    if way == "cancel":
        assert future.cancel()
    elif way == "release":
        future.result().release()
    else:
        assert way == "drop the future" or future.result().count == 1
        del future
    assert receive.wait(60)
    assert out == b"x"


def test_a_matched_message_is_received_once_and_on_its_own_communicator(pair: Pair) -> None:
    pair[1].send(b"ab", 0).result()
    future = pair[0].matched_probe()
    message = future.result()
    assert not future.cancel()
    with fails("invalid_argument", "another communicator"):
        pair[1].recv(bytearray(2), message)
    with fails("invalid_argument", "read-only"):
        pair[0].recv(b"..", message)
    receive = pair[0].recv(out := bytearray(2), message)
    assert not receive.cancel()
    assert (receive.result().count, out) == (2, b"ab")
    with fails("invalid_argument", "already received"):
        pair[0].recv(out, message)


def test_a_matched_message_that_does_not_fit_waits_for_another_receive(pair: Pair) -> None:
    pair[1].send(b"ab", 0).result()
    with fails("mismatch", "has room for 1", [1]):
        pair[0].recv(bytearray(1), pair[0].matched_probe().result()).result()
    assert pair[0].recv(bytearray(2), timeout=60).result().count == 2


def test_asyncio_timeouts_lose_no_message_and_keep_the_order(pair: Pair) -> None:
    random = np.random.default_rng(1)

    async def send_all() -> None:
        for tag in range(200):
            await asyncio.sleep(random.random() * 0.002)
            await pair[1].send(b"x", 0, tag)

    async def receive_all() -> list[int]:
        tags: list[int] = []
        while len(tags) < 200:
            try:
                message = await asyncio.wait_for(pair[0].matched_probe(tag=None), random.random() * 0.001)
            except asyncio.TimeoutError:
                continue
            tags.append((await pair[0].recv(bytearray(1), message)).tag)
        return tags

    async def both() -> list[int]:
        return (await asyncio.wait_for(asyncio.gather(send_all(), receive_all()), 120))[1]

    assert asyncio.run(both()) == list(range(200))


def test_a_task_that_is_cancelled_as_its_probe_matches_leaves_the_message(pair: Pair) -> None:
    future = pair[0].matched_probe()

    async def scenario() -> bool:
        task = asyncio.ensure_future(future)
        await asyncio.sleep(0)
        pair[1].send(b"x", 0).result()
        assert future.wait(60)
        task.cancel()
        await asyncio.wait([task], timeout=60)
        return task.cancelled()

    assert asyncio.run(scenario())
    assert pair[0].recv(bytearray(1), timeout=60).result().count == 1


def test_a_batch_exchanges_large_messages_of_several_types(pair: Pair) -> None:
    grids = [np.full((100_000, 3), rank.rank + 1.0) for rank in pair]
    flags = np.zeros((2, 1), bool)
    got = results(
        rank.batch(
            [
                Send(grid[:, 1], 1 - rank.rank),
                Send(np.True_, 1 - rank.rank, tag=3),
                Recv(flags[rank.rank], tag=3),
                Recv(grid[:, 0], 1 - rank.rank),
            ]
        )
        for rank, grid in zip(pair, grids, strict=True)
    )
    assert [(each.source, each.count, each.tag) for each in got[0]] == [(1, 1, 3), (1, 100_000, 0)]
    assert (grids[0] == [2, 1, 1]).all()
    assert (grids[1] == [1, 2, 2]).all()
    assert flags.all()


def test_a_dropped_batch_goes_on_and_holds_its_buffers_until_then(pair: Pair) -> None:
    out = np.zeros(1)
    alive = weakref.ref(out)
    assert not pair[0].batch([Recv(out)]).cancel()
    del out
    assert alive() is not None
    pair[1].send(np.ones(1), 0).result()
    eventually(lambda: alive() is None)


def test_a_batch_with_a_bad_transfer_sends_nothing(pair: Pair) -> None:
    with pytest.raises(TypeError, match=r"troupe\.Send and troupe\.Recv objects, not tuple"):
        pair[0].batch([Send(b"a", 1), (b"b", 1)])
    with fails("invalid_argument", "peer is 2"):
        pair[0].batch([Send(b"a", 1), Send(b"b", 2)])
    assert pair[0].batch([]).result() == []
    results([pair[0].send(b"c", 1), pair[1].recv(out := bytearray(1))])
    assert out == b"c"
