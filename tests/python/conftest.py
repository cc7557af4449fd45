"""The tests run against the installed package, which `./dev python` builds."""

import os

import pytest

import troupe

pytest.register_assert_rewrite("ranks", "support")
os.environ.update(TROUPE_TUNING="off", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")


@pytest.fixture
def pair():
    """Two ranks. Calls do not wait, so one thread can make both ranks' calls."""
    ranks = troupe.Communicator.in_process(2, timeout=60)
    yield ranks
    for rank in ranks:
        rank.abort()
