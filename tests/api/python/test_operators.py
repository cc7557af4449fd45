"""User-defined operators, and the built-in ones that need special items."""

import array
import signal
import subprocess
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import troupe
from support import eventually, fails, python, results, run
from troupe import Operator, ReduceOp

Pair = list[troupe.Communicator]


def test_the_located_type_is_laid_out_as_in_cpp(pair: Pair) -> None:
    dtype = troupe.located_dtype(np.float32)
    assert (dtype.fields, dtype.itemsize) == ({"value": (np.float32, 0), "index": (np.int64, 8)}, 16)
    best = np.zeros((2, 1), dtype)
    results(
        rank.all_reduce(np.array((2.5, 7 - rank.rank), dtype), best[rank.rank], ReduceOp.min_loc)
        for rank in pair
    )
    assert best.tolist() == [[(2.5, 6)]] * 2


@pytest.mark.parametrize("value", ["c8", "?", ">f4", "g", "i4,i4"])
def test_only_plain_numbers_can_be_located(value: str) -> None:
    with fails("invalid_argument", "must be an integer or a float"):
        troupe.located_dtype(value)


@pytest.mark.parametrize(
    ("dtype", "op"),
    [
        ("f8", ReduceOp.min_loc),
        ([("value", "f4"), ("index", "i8")], ReduceOp.max_loc),
        (troupe.located_dtype("f8"), ReduceOp.sum),
        ("f4", ReduceOp.logical_or),
        (">i4", ReduceOp.logical_and),
    ],
)
def test_an_operator_refuses_items_that_it_would_misread(pair: Pair, dtype: Any, op: ReduceOp) -> None:
    with fails("invalid_argument", f"op is {op.name}"):
        pair[0].all_reduce(values := np.zeros(2, dtype), values, op)


def test_a_bare_function_is_no_operator(pair: Pair) -> None:
    with pytest.raises(TypeError, match=r"op must be a troupe\.ReduceOp or a troupe\.Operator"):
        pair[0].all_reduce(values := np.zeros(2), values, np.add)


def test_the_function_gets_arrays_that_it_may_keep(pair: Pair) -> None:
    seen = []

    def digits(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        seen.append((left, right))
        return 10 * left + right

    values = [array.array("h", [1, 2]), array.array("h", [3, 4])]
    results(rank.all_reduce(own, own, Operator(digits)) for rank, own in zip(pair, values, strict=True))
    assert [own.tolist() for own in values] == [[13, 24]] * 2
    assert {pair for left, right in seen for pair in zip(left, right, strict=True)} == {(1, 3), (2, 4)}
    assert all(left.dtype == np.int16 and not left.flags.writeable for left, _ in seen)


def test_the_function_lives_until_a_dropped_call_has_finished(pair: Pair) -> None:
    def add(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left + right

    alive = weakref.ref(add)
    values = np.ones((2, 4))
    pair[0].all_reduce(values[0], values[0], Operator(add))
    del add
    assert alive() is not None
    pair[1].all_reduce(values[1], values[1], Operator(np.add)).result()
    eventually(lambda: alive() is None)
    assert (values == 2).all()


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda left, right: {}["absent"], r"KeyError: 'absent' \(.*test_operators\.py, line \d+\)"),
        (lambda left, right: None, "must return an array of its operands' shape, .* not None"),
        (lambda left, right: (left + right).sum(), r"not the shape \(\)"),
        (lambda left, right: left / 2, "TypeError: Cannot cast"),
        (lambda left, right: troupe.Communicator.in_process(1), "an operator must not wait for Troupe"),
    ],
)
def test_an_exception_fails_the_communicator_with_its_text(
    pair: Pair, function: Callable[[Any, Any], Any], text: str
) -> None:
    values = np.ones((2, 4), int)
    for future in [
        rank.all_reduce(own, own, Operator(function)) for rank, own in zip(pair, values, strict=True)
    ]:
        with pytest.raises(troupe.Error, match=text):
            future.result()


def test_an_operator_that_waits_for_its_own_communicator_fails(pair: Pair) -> None:
    def waits(left: np.ndarray, _: np.ndarray) -> np.ndarray:
        results(rank.recv(bytearray(1)) for rank in pair)
        return left

    values = np.ones((2, 4))
    with pytest.raises(troupe.Error, match="an operator must not wait for Troupe"):
        results(rank.all_reduce(own, own, Operator(waits)) for rank, own in zip(pair, values, strict=True))


# Each of these waits for the event loop when its last reference goes.
HANDLES = {
    "communicator": "parts",
    "unread future": "[part.recv(bytearray(1)) for part in parts]",
    "read future": "[ReadsLast(part.barrier()) for part in parts]",
    "watched future": "troupe.when_any([part.barrier() for part in parts[:1]])",
    "window": "results(part.allocate(8) for part in parts)",
    "channel": "parts[0].channel(results(part.allocate(8) for part in parts)[0], 1).result()",
    "preparer": "[part.prepare() for part in parts]",
    "prepared call": "[part.prepare().barrier() for part in parts]",
    "matched message": "parts[1].send(b'x', 0).result() or parts[0].matched_probe().result()",
}


@pytest.mark.parametrize("dropper", ["the operator", "another thread"])
def test_handles_can_be_dropped_while_an_operator_holds_the_loop(dropper: str) -> None:
    script = f"""
        import threading, time, numpy as np, troupe
        def results(futures):
            return [future.result() for future in list(futures)]
        class ReadsLast:
            def __init__(self, future):
                self.future = future
            def __del__(self):
                if {dropper!r} != "the operator":
                    self.future.result()
        ranks = troupe.Communicator.in_process(2)
        for name, expression in {HANDLES!r}.items():
            print(name, flush=True)
            parts = results(rank.split(0) for rank in ranks)
            handles = [eval(expression)]
            del parts
            entered = threading.Event()
            def add(left, right):
                if {dropper!r} == "the operator":
                    handles.clear()
                entered.set()
                time.sleep(0.05)
                return left + right
            values = np.ones((2, 1))
            calls = (rank.all_reduce(own, own, troupe.Operator(add)) for rank, own in zip(ranks, values))
            caller = threading.Thread(target=results, args=[calls])
            caller.start()
            entered.wait()
            handles.clear()
            caller.join()
            assert (values == 2).all()
    """
    assert run(python(script)).stdout.splitlines() == list(HANDLES)


def test_threads_poll_and_read_futures_while_operators_run() -> None:
    script = """
        import sys, numpy as np, troupe
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        ranks = troupe.Communicator.in_process(2)
        op = troupe.Operator(np.add)
        def read(future):
            while not future.done():
                pass
            return future.result()
        with ThreadPoolExecutor(4) as pool:
            for step in range(200):
                values = np.ones((2, 50))
                sums = [rank.all_reduce(own, own, op) for rank, own in zip(ranks, values)]
                receive = ranks[0].recv(bytearray(1), tag=None)
                readers = pool.map(read, [receive, receive, *sums, *sums])
                ranks[1].send(b"x", 0, step)
                assert [got and got.tag for got in readers] == [step, step] + [None] * 4
                assert (values == 2).all()
        print("done")
    """
    assert run(python(script)).stdout == "done\n"


def test_ctrl_c_in_an_operator_still_ends_the_program() -> None:
    script = """
        import signal, time, numpy as np, troupe
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupted(left, right):
            raise KeyboardInterrupt
        ranks = troupe.Communicator.in_process(2)
        op = troupe.Operator(interrupted)
        futures = [rank.all_reduce(own, own, op) for rank, own in zip(ranks, np.ones((2, 1)))]
        while True:
            time.sleep(0.01)
    """
    done = subprocess.run(python(script), capture_output=True, text=True, timeout=60)
    assert done.returncode == -signal.SIGINT, done.stderr


def test_python_exits_while_operators_run() -> None:
    script = """
        import threading, time, numpy as np, troupe
        ranks = troupe.Communicator.in_process(2)
        entered = threading.Event()
        def slow(left, right):
            entered.set()
            time.sleep(0.01)
            return left
        op = troupe.Operator(slow)
        for _ in range(500):
            for rank, own in zip(ranks, np.ones((2, 1))):
                rank.all_reduce(own, own, op)
        entered.wait()
        print("exiting")
    """
    assert run(python(script)).stdout == "exiting\n"
