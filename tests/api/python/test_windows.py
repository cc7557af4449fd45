"""Symmetric memory and one-sided calls."""

import numpy as np
import pytest

from support import fails, results


@pytest.fixture
def windows(pair):
    return results(rank.allocate(8, "f") for rank in pair)


def test_an_array_on_a_window_takes_part_in_collectives_and_outlives_it(pair):
    arrays = [np.asarray(window) for window in results(rank.allocate(1 << 16, "q") for rank in pair)]
    assert (arrays[0].dtype, arrays[0].shape, arrays[0].any()) == (np.int64, (1 << 16,), False)
    arrays[0] += 1
    arrays[1] += 2
    results(rank.all_reduce(own, own) for rank, own in zip(pair, arrays, strict=True))
    assert (np.array(arrays) == 3).all()


def test_puts_gets_and_signals(pair, windows):
    channels = results(rank.channel(windows[rank.rank], 1 - rank.rank) for rank in pair)
    theirs = np.asarray(windows[1])
    arrival = channels[1].wait(3)
    results([channels[0].put(np.ones(1, "f")), channels[0].signal(2), channels[1].wait(2)])
    assert not arrival.done()
    results([channels[0].put(np.array([4, 5], "f"), 6, signal=3), arrival])
    assert theirs.tolist() == [1, 0, 0, 0, 0, 0, 4, 5]
    out = np.zeros(2, "f")
    channels[0].get(out, offset=5).result()
    assert (out.tolist(), channels[0].peer, len(windows[0])) == ([0, 4], 1, 8)


def test_access_is_checked(pair, windows):
    channel = pair[0].channel(windows[0], 1).result()
    for offset in (-1, 7, 1 << 62):
        with fails("invalid_argument", f"2 items from offset {offset} do not lie in a window of 8"):
            channel.put(np.zeros(2, "f"), offset)
    with fails("invalid_argument", "holds int32, but the window fp32"):
        channel.get(np.zeros(2, "i"))
    with fails("invalid_argument", "holds complex64, but the window fp32"):
        channel.put(np.zeros(2, "F"))
    with fails("invalid_argument", "one of the letters"):
        pair[0].allocate(8, "float32")


def test_ranks_must_agree_on_a_windows_type(pair):
    for future in [pair[0].allocate(8, "f"), pair[1].allocate(8, "i")]:
        with fails("mismatch", "rank 0 asks for 8 of fp32, rank 1 for 8 of int32", [0, 1]):
            future.result()
    assert [len(window) for window in results([pair[0].allocate(8, "l"), pair[1].allocate(8, "q")])] == [8, 8]


@pytest.mark.parametrize("letter", "bBhHiIlLqQefd")
def test_a_put_lands_at_its_offset_in_a_window_of_each_type(pair, letter):
    windows = results(rank.allocate(3, letter) for rank in pair)
    pair[0].channel(windows[0], 1).result().put(np.array([7], letter), 2).result()
    theirs = np.asarray(windows[1])
    assert (theirs.dtype, theirs.tolist()) == (np.dtype(letter), [0, 0, 7])
