"""The tests run against the installed package, which `./dev python` builds."""

import os

import pytest

import troupe

pytest.register_assert_rewrite("ranks", "support")
os.environ.update(TROUPE_TUNING="off", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Keeps every gateway that a test starts out of the user's own state folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)


@pytest.fixture
def pair():
    """Two ranks. Calls do not wait, so one thread can make both ranks' calls."""
    ranks = troupe.Communicator.in_process(2, timeout=60)
    yield ranks
    for rank in ranks:
        rank.abort()
