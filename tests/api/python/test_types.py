"""Ranks compare the real type of their items, even where it travels as bytes or as pairs of floats."""

import array
import ctypes
import itertools
import re

import numpy as np
import pytest
import torch
import torch.distributed as dist

from ranks import on_ranks
from support import fails, results

SPACED = {"names": ["a", "b"], "formats": ["i1", "i2"], "itemsize": 8}
DISTINCT = [
    *["u1", "?", "V8", "f4", "f8", "c8", "c16", "g", "G", ">f4", ">i4", ">u4", ">f8", ">c8"],
    *["S4", "S8", "U1", "U2", ">U2", "S1000", "U250", "i4,f4", "f4,i4", ">i4,f4"],
    [("x", "f4"), ("y", "f4")],
    [("y", "f4"), ("x", "f4")],
    [("x", "f4", (2, 3))],
    [("x", "f4", (3, 2))],
    [("x", [("y", "f4")], 6)],
    SPACED | {"offsets": [0, 2]},
    SPACED | {"offsets": [0, 4]},
    SPACED | {"offsets": [0, 4], "itemsize": 16},
]


def test_a_message_is_received_only_as_its_own_type(pair):
    for tag, sent in enumerate(DISTINCT):
        pair[0].send(np.zeros(1, sent), 1, tag).result()
        for other in DISTINCT:
            if other is not sent:
                with fails("mismatch", "has room for", [0]):
                    pair[1].recv(np.zeros(1000, other), 0, tag).result()
        assert pair[1].recv(np.zeros(2, sent), 0, tag).result().count == 1


# Each takes a rank, a buffer for one rank's part, and a buffer for both.
COLLECTIVES = {
    "broadcast": lambda rank, part, whole: rank.broadcast(whole, 0),
    "all_reduce": lambda rank, part, whole: rank.all_reduce(whole, whole),
    "reduce": lambda rank, part, whole: rank.reduce(whole, whole, 0),
    "reduce_scatter": lambda rank, part, whole: rank.reduce_scatter(whole, part),
    "reduce_scatterv": lambda rank, part, whole: rank.reduce_scatterv(whole, part, [len(part)] * 2),
    "all_gather": lambda rank, part, whole: rank.all_gather(part, whole),
    "all_gatherv": lambda rank, part, whole: rank.all_gatherv(part, whole, [len(part)] * 2),
    "gather": lambda rank, part, whole: rank.gather(part, whole, 0),
    "scatter": lambda rank, part, whole: rank.scatter(whole, part, 0),
    "all_to_all": lambda rank, part, whole: rank.all_to_all(whole, whole),
    "all_to_allv": lambda rank, part, whole: rank.all_to_allv(whole, whole, *[[len(part)] * 2] * 2),
}


def expect_mismatch(pair, calls, first, second):
    # A rank that only sends learns of the mismatch in a later call.
    barriers = [[rank.barrier() for rank in pair] for _ in range(2)]
    for futures in zip(calls, *barriers, strict=True):
        with fails("mismatch", re.escape(f"rank 0 has {first}, rank 1 has {second}"), [0, 1]):
            results(futures)


@pytest.mark.parametrize("name", COLLECTIVES)
def test_each_collective_tells_complex_numbers_from_floats(pair, name):
    calls = [
        COLLECTIVES[name](pair[0], np.zeros(1, "c8"), np.zeros(2, "c8")),
        COLLECTIVES[name](pair[1], np.zeros(2, "f4"), np.zeros(4, "f4")),
    ]
    expect_mismatch(pair, calls, "complex64 (as fp32)", "fp32")


@pytest.mark.parametrize(
    ("dtype", "name"),
    [("?", "bool"), (">i4", ">i4"), ("U2", "U2"), ("S8", "S8"), (">c8", ">c8"), ("V8", None)],
)
def test_the_error_names_both_types(pair, dtype, name):
    calls = [
        pair[0].broadcast(np.zeros(1, ">f8"), 0),
        pair[1].broadcast(np.zeros(8, "u1").view(dtype), 0),
    ]
    expect_mismatch(pair, calls, ">f8 (as byte)", f"{name} (as byte)" if name else "byte")


class Record(ctypes.Structure):
    _fields_ = [("id", ctypes.c_long), ("place", ctypes.c_float * 2)]


class Either(ctypes.Union):
    _fields_ = [("whole", ctypes.c_int64), ("real", ctypes.c_double)]


def misaligned(dtype):
    """NumPy writes another format for such an array."""
    return np.zeros(2 * np.dtype(dtype).itemsize + 1, "u1")[1:].view(dtype)


RECORD = [("id", "i8"), ("place", "f4", 2)]
PADDED = np.dtype([("flag", "?"), ("inner", [("size", "i8"), ("mark", "S1")], 2), ("last", "i2")], align=True)


@pytest.mark.parametrize(
    "buffers",
    [
        [np.zeros(2, "q"), np.zeros(2, "l"), array.array("l", [0, 0]), (ctypes.c_long * 2)()],
        [np.zeros(2, "?"), memoryview(bytearray(2)).cast("?"), (ctypes.c_bool * 2)()],
        [np.zeros(2, ">i8"), misaligned(">i8"), (ctypes.c_int64.__ctype_be__ * 2)()],
        [np.zeros(2, "U1"), (ctypes.c_wchar * 2)()],
        [np.zeros(2, "S1"), np.zeros(2, "V1"), ctypes.create_string_buffer(2)],
        [np.zeros(2, RECORD), misaligned(RECORD), (Record * 2)()],
        [np.zeros(2, PADDED), misaligned(PADDED)],
    ],
)
def test_a_type_is_the_same_whatever_made_the_buffer(pair, buffers):
    for sent, room in itertools.permutations(buffers, 2):
        _, got = results([pair[0].send(sent, 1), pair[1].recv(room, 0)])
        assert got.count == 2


def test_a_union_is_not_taken_for_a_number(pair):
    with fails("invalid_argument", "does not apply to u1 of 8 bytes"):
        pair[0].all_reduce(values := (Either * 2)(), values)


def test_input_and_output_must_have_one_type(pair):
    with fails("invalid_argument", "output holds >i4, but input holds >f4"):
        pair[0].all_gather(np.zeros(1, ">f4"), np.zeros(2, ">i4"))
    with fails("invalid_argument", "output holds fp32, but input holds complex64"):
        pair[0].all_reduce(np.zeros(1, "c8"), np.zeros(2, "f4"))


def test_an_unused_or_empty_buffer_may_have_any_type(pair):
    flags, unused = np.zeros((2, 2), bool), np.zeros(3, ">f4")
    results([pair[0].gather(np.ones(1, bool), flags[0], 0), pair[1].gather(np.ones(1, bool), unused, 0)])
    results([pair[0].scatter(flags[0], flags[0, :1], 0), pair[1].scatter(unused, flags[1, :1], 0)])
    assert flags.tolist() == [[True, True], [True, False]]
    results(
        [
            pair[0].all_gatherv(None, flags[0], [0, 2]),
            pair[1].all_gatherv(flags[1], flags[1], [0, 2]),
        ]
    )
    assert flags[0].tolist() == [True, False]
    _, got = results([pair[0].send(np.zeros(0, "U3"), 1), pair[1].recv(flags[0], 0)])
    assert got.count == 0


def test_a_tensor_matches_an_array_of_its_type(pair):
    from troupe.torch._tensors import span_of

    for dtype in [torch.bool, torch.uint8, torch.int64, torch.float16, torch.complex64, torch.complex128]:
        tensor = torch.ones(2, dtype=dtype)
        room = np.zeros_like(tensor.numpy())
        results([pair[0].send(span_of(tensor), 1), pair[1].recv(room, 0)])
        assert room.tolist() == tensor.tolist()


TENSOR_PAIRS = [
    (torch.float8_e4m3fn, torch.float8_e5m2, r"float8_e4m3fn \(as byte\)", r"float8_e5m2 \(as byte\)"),
    (torch.bool, torch.float8_e5m2fnuz, r"bool \(as byte\)", r"float8_e5m2fnuz \(as byte\)"),
    (torch.complex64, torch.float32, r"complex64 \(as fp32\)", "fp32"),
    (torch.float64, torch.complex128, "fp64", r"complex128 \(as fp64\)"),
]


def sixteen_bytes(dtype):
    return torch.zeros(16, dtype=torch.uint8).view(dtype)


@on_ranks(2)
def test_a_tensor_is_received_only_as_its_own_type(job):
    for first, second, first_name, second_name in TENSOR_PAIRS:
        if job.rank == 0:
            dist.isend(sixteen_bytes(first), 1).wait()
            continue
        with fails("mismatch", f"of {second_name}, but rank 0 sent .* of {first_name}$", [0]):
            dist.recv(sixteen_bytes(second), 0)
        dist.recv(sixteen_bytes(first), 0)
    dist.barrier()


@on_ranks(2)
def test_tensors_of_different_types_fail_a_collective(job):
    ways = [
        lambda own, group: dist.broadcast(own, 0, group),
        lambda own, group: dist.all_gather([torch.empty_like(own) for _ in range(2)], own, group),
        lambda own, group: dist.broadcast(torch.stack([own, own], 1)[:, 0], 0, group),
    ]
    for (*dtypes, first, second), way in itertools.product(TENSOR_PAIRS, ways):
        group = dist.new_group()
        with fails("mismatch", f"rank 0 has {first}, rank 1 has {second}\\.", [0, 1]):
            way(sixteen_bytes(dtypes[job.rank]), group)
            dist.barrier(group)
            dist.barrier(group)


@on_ranks(2)
def test_quantized_tensors_must_agree_on_their_scales(job):
    def per_tensor(value, scale):
        return torch.quantize_per_tensor(torch.tensor([value]), scale, 0, torch.qint8)

    def per_channel(value, scale):
        return torch.quantize_per_channel(
            torch.tensor([value]), torch.tensor([scale]), torch.tensor([0]), 0, torch.qint8
        )

    for quantize in (per_tensor, per_channel):
        if job.rank == 0:
            dist.send(quantize(1.5, 0.5), 1)
            continue
        with fails("mismatch", "custom type", [0]):
            dist.recv(quantize(0.0, 0.25), 0)
        dist.recv(received := quantize(0.0, 0.5), 0)
        assert received.dequantize().item() == 1.5
    dist.barrier()


@on_ranks(2)
def test_a_view_counts_as_the_type_that_the_program_passes(job):
    real = torch.view_as_real(torch.ones(2, dtype=torch.complex64)) if job.rank == 0 else torch.ones(4)
    dist.all_reduce(real)
    assert real.sum() == 6

    # Rank 1 calls the group itself, so PyTorch does not view its tensor as real.
    with torch.inference_mode():
        if job.rank == 0:
            dist.all_reduce(number := torch.view_as_complex(torch.ones(1, 2)))
        else:
            dist.group.WORLD.allreduce([number := torch.tensor([2j])]).wait()
    assert number.item() == 1 + 3j


@on_ranks(2)
def test_a_compiled_function_still_traces_its_collectives(job):
    @torch.compile(backend="eager", fullgraph=True)
    def mean(values):
        dist.all_reduce(values)
        return values / dist.get_world_size()

    assert mean(torch.tensor([1.0 + 2 * job.rank])).item() == 2
