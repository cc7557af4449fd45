"""Calls that are prepared once and started many times."""

import weakref

import numpy as np

import troupe
from support import eventually, fails, results
from troupe import Recv, Send

Pair = list[troupe.Communicator]


def test_each_start_uses_what_the_buffers_hold_then(pair: Pair) -> None:
    values, total = np.zeros((2, 1)), np.zeros((2, 1))
    prepared = pair[0].prepare().all_reduce(values[0], total[0])
    assert pair[0].calls == 0
    for step in range(5):
        values[:, 0] = step, 10
        results([prepared.start(), pair[1].all_reduce(values[1], total[1])])
        assert (total == step + 10).all()


def test_a_prepared_batch_exchanges_halos(pair: Pair) -> None:
    grids = np.zeros((2, 4, 2))
    exchanges = [
        rank.prepare().batch([Send(grid[:, 1], 1 - rank.rank), Recv(grid[:, 0], tag=None)])
        for rank, grid in zip(pair, grids, strict=True)
    ]
    for step in range(5):
        grids[:, :, 1] = [[step], [-step]]
        got = results(exchange.start() for exchange in exchanges)
        assert [[(each.source, each.count) for each in own] for own in got] == [[(1, 4)], [(0, 4)]]
        assert grids[:, :, 0].tolist() == [[-step] * 4, [step] * 4]


def test_a_cancelled_receive_can_be_started_again(pair: Pair) -> None:
    receive = pair[0].prepare().recv(bytearray(1), tag=None)
    assert receive.start().cancel()
    first, second = receive.start(), receive.start()
    results(pair[1].prepare().send(b"x", 0, tag).start() for tag in (3, 4))
    assert (first.result().tag, second.result().tag) == (3, 4)


def test_buffers_live_as_long_as_the_prepared_call_or_a_start(pair: Pair) -> None:
    first, second = np.ones(1000), np.ones(1000)
    alive = weakref.ref(first)
    prepared = pair[0].prepare().all_reduce(first, first)
    del first
    prepared.start()
    del prepared
    assert alive() is not None
    pair[1].all_reduce(second, second).result()
    assert (second == 2).all()
    eventually(lambda: alive() is None)


def test_bad_arguments_are_refused_when_the_call_is_prepared(pair: Pair) -> None:
    with fails("invalid_argument", "root is 2"):
        pair[0].prepare().broadcast(bytearray(1), 2)
    with fails("invalid_argument", "output is read-only"):
        pair[0].prepare().recv(b"x")
