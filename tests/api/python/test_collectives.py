"""Communicators and their calls, on NumPy arrays and other buffers."""

import array
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import troupe
from support import fails, python, results, run
from troupe import ReduceOp


@pytest.mark.parametrize("dtype", list("bBhHiIlLqQefdFD"))
def test_all_reduce_works_in_place_on_each_type(pair, dtype):
    unit = 1 + 2j if dtype in "FD" else 1
    values = [(np.arange(12).reshape(3, 4) * factor * unit).astype(dtype) for factor in (1, 2)]
    results(rank.all_reduce(own, own) for rank, own in zip(pair, values, strict=True))
    assert_array_equal(values, [np.arange(12).reshape(3, 4) * 3 * unit] * 2)


@pytest.mark.parametrize(
    ("op", "expected"),
    {"sum": 9, "prod": 18, "min": 3, "max": 6, "avg": 4, "bit_and": 2, "bit_or": 7, "bit_xor": 5}.items(),
)
def test_each_operator(pair, op, expected):
    out = array.array("i", [0])
    first = pair[0].reduce(array.array("i", [6]), None, 1, ReduceOp[op])
    results([first, pair[1].reduce(array.array("i", [3]), out, root=1, op=ReduceOp[op])])
    assert out[0] == expected


def test_signed_and_unsigned_types_compare_differently(pair):
    for dtype, expected in [("h", 1), ("H", 65535)]:
        values = np.array([[-1], [1]]).astype(dtype)
        results(rank.all_reduce(own, own, ReduceOp.max) for rank, own in zip(pair, values, strict=True))
        assert_array_equal(values, expected)


@pytest.mark.parametrize("dtype", ["f", "D", "U3", "i1,f8", ">i4"])
@pytest.mark.parametrize(
    ("call", "inputs", "arguments", "expected"),
    [
        ("all_gather", [[1], [2]], [[], []], [[1, 2], [1, 2]]),
        ("all_gatherv", [[1], [2, 3]], [[[1, 2]]] * 2, [[1, 2, 3], [1, 2, 3]]),
        ("gather", [[1], [2]], [[1], [1]], [[], [1, 2]]),
        ("scatter", [[1, 2], []], [[0], [0]], [[1], [2]]),
        ("all_to_all", [[1, 2], [3, 4]], [[], []], [[1, 3], [2, 4]]),
        ("all_to_allv", [[1, 2, 3], [4]], [[[1, 2], [1, 1]], [[1, 0], [2, 0]]], [[1, 4], [2, 3]]),
    ],
)
def test_items_of_any_type_are_moved(pair, dtype, call, inputs, arguments, expected):
    outputs = [np.zeros(len(items), dtype) for items in expected]
    results(
        getattr(pair[i], call)(np.array(inputs[i]).astype(dtype), outputs[i], *arguments[i]) for i in (0, 1)
    )
    for output, items in zip(outputs, expected, strict=True):
        assert_array_equal(output, np.array(items).astype(dtype))


def test_reduce_scatter(pair):
    whole = np.arange(4.0)
    even, uneven = np.zeros((2, 2)), [np.zeros(1), np.zeros(3)]
    results(rank.reduce_scatter(whole, even[rank.rank]) for rank in pair)
    results(rank.reduce_scatterv(whole, uneven[rank.rank], [1, 3], algorithm="ring") for rank in pair)
    assert even.tolist() == [[0, 2], [4, 6]]
    assert [part.tolist() for part in uneven] == [[0], [2, 4, 6]]


def test_the_root_may_broadcast_read_only_bytes(pair):
    copy = bytearray(1 << 20)
    results([pair[0].broadcast(copy, 1), pair[1].broadcast(b"ab" * (1 << 19), 1)])
    assert copy == b"ab" * (1 << 19)


def test_a_receive_says_who_sent_how_many_items(pair):
    out = np.zeros(5, complex)
    _, got = results([pair[1].send(np.array([1j, 2j]), 0, tag=7), pair[0].recv(out, tag=7)])
    assert (got.source, got.count, out.tolist()) == (1, 2, [1j, 2j, 0, 0, 0])


@pytest.mark.parametrize(
    ("output", "op", "text"),
    [
        (as_strided(np.zeros(1), [4], [0]), ReduceOp.sum, "overlap"),
        (b"four", ReduceOp.sum, "output is read-only"),
        (np.array([None] * 4), ReduceOp.sum, "output holds Python objects"),
        (np.zeros(4, complex), ReduceOp.max, "does not apply to complex"),
        (np.zeros(4, bool), ReduceOp.sum, "does not apply to bool"),
        (np.zeros(4, ">f4"), ReduceOp.sum, "does not apply to >f4"),
    ],
)
def test_a_bad_buffer_is_refused_by_the_call(pair, output, op, text):
    source = np.zeros(4, "B" if "objects" in text else np.asarray(memoryview(output)).dtype)
    with fails("invalid_argument", text):
        pair[0].all_reduce(source, output, op)


@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", "f8", "c16"])
def test_scalars_and_arrays_of_no_dimensions_are_buffers(pair, dtype):
    totals = [np.zeros((), dtype), np.zeros((), dtype)]
    results(
        [
            pair[0].all_reduce(np.dtype(dtype).type(2), totals[0]),
            pair[1].all_reduce(np.array(3, dtype), totals[1]),
        ]
    )
    assert totals == [5, 5]
    with fails("invalid_argument", "output is read-only"):
        pair[0].all_reduce(totals[0], np.dtype(dtype).type(0))


def test_an_input_may_repeat_its_items(pair):
    out = np.zeros((2, 3), order="F")
    results([pair[0].send(np.broadcast_to(np.arange(3.0), (2, 3)), 1), pair[1].recv(out)])
    assert out.tolist() == [[0, 1, 2]] * 2


def test_one_column_can_be_reduced_into_another(pair):
    matrices = np.arange(12.0).reshape(2, 3, 2)
    results(rank.all_reduce(own[:, 0], own[:, 1]) for rank, own in zip(pair, matrices, strict=True))
    assert matrices[0].tolist() == [[0, 6], [2, 10], [4, 14]]


def test_one_field_of_packed_records_can_be_reduced(pair):
    records = np.ones((2, 3), "i1,f8")
    results(rank.all_reduce(own["f1"], own["f1"]) for rank, own in zip(pair, records, strict=True))
    assert records.tolist() == [[(1, 2)] * 3] * 2


def test_a_strided_array_is_not_copied_whole():
    script = """
        import resource, numpy as np, troupe
        ranks = troupe.Communicator.in_process(2)
        columns = [np.ones((8 << 20, 2))[:, 0] for _ in ranks]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for future in [rank.all_reduce(own, own) for rank, own in zip(ranks, columns)]:
            future.result()
        sending = ranks[0].send(columns[0], 1)
        ranks[1].recv(columns[1][::-1]).result()
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) << 10
        print(columns[1].min(), grown < columns[0].nbytes / 2)
    """
    assert run(python(script)).stdout == "2.0 True\n"


def test_a_list_is_no_buffer(pair):
    with pytest.raises(TypeError, match="input must be a buffer"):
        pair[0].all_reduce([1.0], np.zeros(1))


def test_an_error_names_the_late_rank_and_survives_pickling(pair):
    with fails("timeout", "rank 1", [1]) as caught:
        pair[0].barrier(timeout=0.2).result()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.code, copy.culprits) == (str(caught.value), troupe.ErrorCode.timeout, (1,))


def test_split_gives_none_for_no_color():
    ranks = troupe.Communicator.in_process(3)
    first, second, third = results(rank.split(None if rank.rank == 1 else 5, -rank.rank) for rank in ranks)
    assert (first.rank, second, third.rank, third.size) == (1, None, 0, 2)


def test_a_with_block_closes_or_aborts(pair):
    with troupe.Communicator.from_env() as alone:
        assert (alone.rank, alone.size) == (0, 1)
    with fails("closed", "closed"):
        alone.barrier().result()
    with pytest.raises(KeyError), pair[1]:
        raise KeyError
    with fails("aborted", "rank 1", [1]):
        pair[0].barrier().result()


def test_ranks_join_by_an_invitation_without_holding_the_gil():
    root = troupe.RootInfo.from_text(troupe.RootInfo.create("127.0.0.1").text)
    with ThreadPoolExecutor(2) as pool:
        ranks = list(
            pool.map(lambda rank: troupe.Communicator.from_root_info(root, rank, 2, timeout=60), (0, 1))
        )
    results(rank.barrier() for rank in ranks)
    assert [(rank.rank, rank.calls) for rank in ranks] == [(0, 1), (1, 1)]


def test_a_running_job_takes_a_newcomer_in(pair):
    root = f"@troupe-test-{uuid.uuid4()}"
    growing = [rank.grow(1, root=root) for rank in pair]
    newcomer = troupe.Communicator.from_running_job(root, timeout=60)
    ranks = [*results(growing), newcomer]
    results(rank.barrier() for rank in ranks)
    assert [(rank.rank, rank.lineage.old_ranks) for rank in ranks] == [(i, [0, 1, None]) for i in range(3)]


def test_a_missing_rank_table_is_named(tmp_path):
    with pytest.raises(troupe.Error, match=r"absent\.json"):
        troupe.Communicator.from_rank_table(tmp_path / "absent.json", 0)
