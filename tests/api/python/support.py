"""Helpers for the tests that need no PyTorch."""

import contextlib
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import troupe

PROGRAM = Path(sys.executable).parent / "troupe"


def results(futures):
    """Makes all the calls before it waits for any."""
    return [future.result() for future in list(futures)]


@contextlib.contextmanager
def fails(code, text, culprits=()):
    with pytest.raises(troupe.Error, match=text) as caught:
        yield caught
    assert (caught.value.code, caught.value.culprits) == (troupe.ErrorCode[code], tuple(culprits))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def python(script):
    return [sys.executable, "-c", textwrap.dedent(script)]


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=170, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
