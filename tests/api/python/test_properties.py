"""Random calls on arrays of random layouts, compared with NumPy. A failure's seed replays it."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import troupe
from support import results
from troupe import Operator, ReduceOp

SEEDS = range(40)
MOVED_TYPES = ["u1", "i2", "f4", "f8", "c8", "c16", "?", ">i4", "S3", "i1,f8"]
AFFINE = np.dtype([("scale", "u4"), ("shift", "u4")])

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]


@pytest.fixture(scope="module", params=[(1, "shm"), (2, "shm"), (5, "shm"), (3, "tcp")], ids=str)
def job(request: pytest.FixtureRequest) -> Iterator[list[troupe.Communicator]]:
    size, transport = request.param
    ranks = troupe.Communicator.in_process(size, timeout=60, transport=transport)
    yield ranks
    for rank in ranks:
        rank.abort()


class Case:
    """Makes one seed's arrays, and checks that calls write nothing between their items."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.prepared = self.random.random() < 0.3
        self.arrays: list[tuple[np.ndarray, np.ndarray]] = []

    def pick(self, choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def count(self) -> int:
        return int(self.pick([0, 1, 2, 12, 60, 1001, 4096, 30_000, 90_000]))

    def values(self, count: int, dtype: Any) -> np.ndarray:
        """Small whole numbers, so that sums and products are exact in any order."""
        dtype = np.dtype(dtype)
        values = np.zeros(count, dtype)
        for name in dtype.names or ():
            values[name] = self.values(count, dtype[name])
        if not dtype.names:
            real, imaginary = self.random.integers(0, 4, (2, count))
            values[:] = real + 1j * imaginary if dtype.kind == "c" else real
        return values

    def array(self, values: np.ndarray) -> np.ndarray:
        """Returns a view with random dimensions, steps and order of axes, whose C order is `values`."""
        shape = [len(values)]
        for _ in range(self.random.integers(3)):
            factor = math.gcd(shape[-1], self.pick([2, 3, 4, 7, 10]))
            shape[-1:] = [factor, shape[-1] // factor]
        steps = [self.pick([1, 1, 2, -1, -3] if len(values) < 5000 else [1, 2, -1]) for _ in shape]
        order = self.random.permutation(len(shape))
        memory = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
        view = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
        view[...] = values.reshape(shape)
        self.arrays.append((memory, view))
        return view

    def output(self, count: int, dtype: Any) -> np.ndarray:
        return self.array(np.ones(count, dtype))

    def call(self, rank: troupe.Communicator, name: str, *arguments: Any) -> troupe.Future[Any]:
        if self.prepared:
            return getattr(rank.prepare(), name)(*arguments).start()
        return getattr(rank, name)(*arguments)

    def check(self, outputs: list[np.ndarray], expected: list[np.ndarray]) -> None:
        for output, values in zip(outputs, expected, strict=True):
            assert_array_equal(output.ravel(), values)
        for _, view in self.arrays:
            view[...] = np.zeros((), view.dtype)
        for memory, _ in self.arrays:
            assert (memory == np.zeros((), memory.dtype)).all(), "a call wrote between an array's items"


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Composes affine maps, which is associative but not commutative."""
    result = np.empty_like(first)
    result["scale"] = first["scale"] * second["scale"]
    result["shift"] = first["shift"] * second["scale"] + second["shift"]
    return result


def locate(is_better: Combine) -> Combine:
    def combine(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        wins_tie = (left["value"] == right["value"]) & (left["index"] < right["index"])
        return np.where(is_better(left["value"], right["value"]) | wins_tie, left, right)

    return combine


LOCATED = [troupe.located_dtype(value) for value in ["i1", "u2", "f2", "f4", "f8", "i8"]]
OPERATORS: dict[str, tuple[ReduceOp | Operator, Combine, list[Any]]] = {
    "sum": (ReduceOp.sum, np.add, ["i1", "u8", "f2", "f8", "c8"]),
    "prod": (ReduceOp.prod, np.multiply, ["i4", "f4", "c8", "c16"]),
    "max": (ReduceOp.max, np.maximum, ["i2", "f8"]),
    "logical_and": (ReduceOp.logical_and, np.logical_and, ["?", "u1", "i8"]),
    "logical_or": (ReduceOp.logical_or, np.logical_or, ["?", "i2"]),
    "logical_xor": (ReduceOp.logical_xor, np.logical_xor, ["?", "i4"]),
    "min_loc": (ReduceOp.min_loc, locate(np.less), LOCATED),
    "max_loc": (ReduceOp.max_loc, locate(np.greater), LOCATED),
    "commutative": (Operator(np.gcd, commutative=True), np.gcd, ["i8", "u1", ">i4"]),
    "ordered": (Operator(compose), compose, [AFFINE]),
}


@pytest.mark.parametrize("operator", OPERATORS)
def test_reductions(job: list[troupe.Communicator], operator: str) -> None:
    op, combine, dtypes = OPERATORS[operator]
    size = len(job)
    for seed in SEEDS:
        print("seed", seed)
        case = Case(seed)
        name = case.pick(
            ["all_reduce", "reduce", "scan", "exclusive_scan", "reduce_scatter", "reduce_scatterv"]
        )
        dtype, root, count = case.pick(dtypes), case.pick(range(size)), case.count()
        counts = [case.count() // size if name == "reduce_scatterv" else count // size for _ in job]
        values = [case.values(sum(counts) if "scatter" in name else count, dtype) for _ in job]
        # A logical operator gives 0 or 1 even for one operand.
        operands = [own != 0 for own in values] if "logical" in operator else values
        prefixes = [functools.reduce(combine, operands[: rank + 1]).astype(dtype) for rank in range(size)]
        inputs = [case.array(own) for own in values]
        in_place = "scatter" not in name and case.random.random() < 0.4
        untouched = values if in_place else [np.ones(count, dtype)] * size
        expected = {
            "all_reduce": [prefixes[-1]] * size,
            "reduce": [prefixes[-1] if rank == root else untouched[rank] for rank in range(size)],
            "scan": prefixes,
            "exclusive_scan": [untouched[0], *prefixes[:-1]],
        }.get(name) or np.split(prefixes[-1], np.cumsum(counts)[:-1])
        outputs = inputs if in_place else [case.output(len(own), dtype) for own in expected]
        extra = {"reduce": [root], "reduce_scatterv": [counts]}.get(name, [])
        results(case.call(job[i], name, inputs[i], outputs[i], *extra, op) for i in range(size))
        case.check(outputs, expected)


@pytest.mark.parametrize("name", ["all_gather", "all_gatherv", "gather", "gatherv", "scatter", "scatterv"])
def test_gathers_and_scatters(job: list[troupe.Communicator], name: str) -> None:
    size = len(job)
    for seed in SEEDS:
        print("seed", seed)
        case = Case(seed)
        dtype, root, count = case.pick(MOVED_TYPES), case.pick(range(size)), case.count()
        counts = [(case.count() if name.endswith("v") else count) // size for _ in job]
        parts = [case.values(own, dtype) for own in counts]
        whole = np.concatenate(parts).astype(dtype)
        futures, outputs, expected = [], [], []
        for i, rank in enumerate(job):
            has_whole = name.startswith("all") or i == root
            extra = [counts if has_whole else None] if name.endswith("v") else []
            extra += [] if name.startswith("all") else [root]
            if "scatter" in name:
                buffers = [case.array(whole) if has_whole else None, case.output(counts[i], dtype)]
            else:
                buffers = [case.array(parts[i]), case.output(len(whole), dtype) if has_whole else None]
            if buffers[1] is not None:
                outputs.append(buffers[1])
                expected.append(parts[i] if "scatter" in name else whole)
            futures.append(case.call(rank, name, *buffers, *extra))
        results(futures)
        case.check(outputs, expected)


def test_broadcasts_and_exchanges(job: list[troupe.Communicator]) -> None:
    size = len(job)
    for seed in SEEDS:
        print("seed", seed)
        case = Case(seed)
        dtype, root, count = case.pick(MOVED_TYPES), case.pick(range(size)), case.count() // size
        is_even = case.random.random() < 0.5
        counts = np.full((size, size), count) if is_even else case.random.integers(0, count + 1, (size, size))
        parts = [[case.values(own, dtype) for own in row] for row in counts]
        inputs = [case.array(np.concatenate(row).astype(dtype)) for row in parts]
        expected = [np.concatenate(column).astype(dtype) for column in zip(*parts, strict=True)]
        outputs = [case.output(len(own), dtype) for own in expected]
        futures = [
            case.call(rank, "all_to_all", inputs[i], outputs[i])
            if is_even
            else case.call(
                rank, "all_to_allv", inputs[i], outputs[i], counts[i].tolist(), counts[:, i].tolist()
            )
            for i, rank in enumerate(job)
        ]
        values = [case.values(count, dtype) for _ in job]
        copies = [case.array(own) for own in values]
        futures += [case.call(rank, "broadcast", own, root) for rank, own in zip(job, copies, strict=True)]
        results(futures)
        case.check(outputs + copies, expected + [values[root]] * size)


def test_messages(job: list[troupe.Communicator]) -> None:
    for seed in SEEDS:
        print("seed", seed)
        case = Case(seed)
        sender, receiver = case.pick(job), case.pick(job)
        messages = [
            (case.values(case.count(), case.pick(MOVED_TYPES)), case.pick(range(3))) for _ in range(4)
        ]
        sends = [troupe.Send(case.array(values), receiver.rank, tag) for values, tag in messages]
        sending = case.call(sender, "batch", sends)
        outputs = []
        # Whatever the way of receiving, the oldest message is one that matches.
        for values, tag in messages:
            filters = case.pick([None, sender.rank]), case.pick([None, tag])
            outputs.append(out := case.output(len(values), values.dtype))
            probed = getattr(receiver, case.pick(["probe", "matched_probe"]))(*filters).result()
            assert (probed.source, probed.count, probed.tag) == (sender.rank, len(values), tag)
            assert probed.nbytes == values.nbytes
            if isinstance(probed, troupe.MatchedMessage):
                got = receiver.recv(out, probed).result()
            elif case.random.random() < 0.5:
                got = case.call(receiver, "recv", out, *filters).result()
            else:
                [got] = case.call(receiver, "batch", [troupe.Recv(out, *filters)]).result()
            assert (got.source, got.count, got.tag) == (sender.rank, len(values), tag)
        assert sending.result() == []
        case.check(outputs, [values for values, _ in messages])
