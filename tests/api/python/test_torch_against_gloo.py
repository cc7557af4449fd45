"""Each collective, on random inputs, through Gloo and through Troupe.

Gloo gets contiguous real tensors, since some of its calls refuse others. Troupe gets them in any layout.
"""

import itertools
import random
import warnings

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.utils._pytree import tree_map_only

from ranks import on_ranks

ORDERED = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
BITWISE = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
OPERATORS = {
    torch.bool: ORDERED + BITWISE,
    **dict.fromkeys([torch.int8, torch.uint8, torch.int32, torch.int64], ORDERED + BITWISE),
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float32, torch.float64], ORDERED),
    **dict.fromkeys([torch.complex64, torch.complex128], (ReduceOp.SUM,)),
}
LAYOUTS = [
    lambda tensor: tensor,
    lambda tensor: tensor.t().contiguous().t(),
    lambda tensor: tensor.repeat_interleave(2, dim=1)[:, ::2],
    lambda tensor: torch.cat([tensor.new_zeros(1, tensor.shape[1]), tensor])[1:],
    lambda tensor: unaligned(tensor),
]


def unaligned(tensor):
    """Returns a copy at an odd address."""
    if tensor.numel() == 0:
        return tensor
    memory = bytearray(b"\0" + tensor.contiguous().view(torch.uint8).numpy().tobytes())
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape)


def as_real(tensor):
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


class Case:
    """Two cases of one seed draw the same values."""

    def __init__(self, job, seed, dtype, group, layouts):
        shared = random.Random(seed)
        self.rank, self.size, self.dtype = job.rank, job.size, dtype
        self.op, self.root = shared.choice(OPERATORS[dtype]), shared.randrange(job.size)
        self.rows, self.columns = shared.choice([(1, 1), (3, 5), (7, 2), (40, 257)])
        self.splits = [[shared.randrange(4) for _ in range(job.size)] for _ in range(job.size)]
        self.options = {"group": group, "async_op": shared.random() < 0.5}
        self.values = torch.Generator().manual_seed(seed * job.size + job.rank)
        self.layouts, self.chooser = layouts, random.Random(seed + job.rank)

    def tensor(self, rows=None):
        shape = (self.rows if rows is None else rows, self.columns)
        if self.dtype.is_floating_point or self.dtype.is_complex:
            values = torch.randn(shape, dtype=self.dtype, generator=self.values)
        else:
            values = torch.randint(2 if self.dtype == torch.bool else 100, shape, generator=self.values)
        return self.chooser.choice(self.layouts)(values.to(self.dtype))

    def each(self):
        return [self.tensor() for _ in range(self.size)]

    def whole(self):
        return self.tensor(self.rows * self.size)

    def call(self, function, *arguments):
        if work := function(*arguments, **self.options):
            work.wait()

    def coalesced(self, function, calls):
        with dist._coalescing_manager(self.options["group"]):
            for arguments in calls:
                function(*arguments, group=self.options["group"])
        return [arguments[0] for arguments in calls]


def broadcast(case):
    case.call(dist.broadcast, tensor := case.tensor(), case.root)
    return tensor


def all_reduce(case):
    case.call(dist.all_reduce, tensor := case.tensor(), case.op)
    return tensor


def all_reduce_coalesced(case):
    case.call(dist.all_reduce_coalesced, tensors := [case.tensor(), case.whole()], case.op)
    return tensors


def reduce(case):
    case.call(dist.reduce, tensor := case.tensor(), case.root, case.op)
    return tensor if case.rank == case.root else []


def all_gather(case):
    case.call(dist.all_gather, parts := case.each(), case.tensor())
    return parts


def all_gather_coalesced(case):
    parts = [[case.tensor(), case.whole()] for _ in range(case.size)]
    case.call(dist.all_gather_coalesced, parts, [case.tensor(), case.whole()])
    return parts


def all_gather_into_tensor(case):
    case.call(dist.all_gather_into_tensor, whole := case.whole(), case.tensor())
    return whole


def all_gather_into_tensor_coalesced(case):
    return case.coalesced(dist.all_gather_into_tensor, [(case.whole(), case.tensor()) for _ in range(2)])


def gather(case):
    case.call(dist.gather, case.tensor(), parts := case.each() if case.rank == case.root else [], case.root)
    return parts


def scatter(case):
    case.call(dist.scatter, part := case.tensor(), case.each() if case.rank == case.root else None, case.root)
    return part


def reduce_scatter(case):
    case.call(dist.reduce_scatter, part := case.tensor(), case.each(), case.op)
    return part


def reduce_scatter_tensor(case):
    case.call(dist.reduce_scatter_tensor, part := case.tensor(), case.whole(), case.op)
    return part


def reduce_scatter_tensor_coalesced(case):
    return case.coalesced(
        dist.reduce_scatter_tensor, [(case.tensor(), case.whole(), case.op) for _ in range(2)]
    )


def all_to_all(case):
    outputs, inputs = case.each(), case.each()
    if dist.get_backend(case.options["group"]) == "troupe":
        case.call(dist.all_to_all, outputs, inputs)
        return outputs
    # Not every release's Gloo has the form with lists.
    case.call(dist.all_to_all_single, whole := torch.cat(outputs), torch.cat(inputs))
    return list(whole.chunk(case.size))


def all_to_all_single(case):
    case.call(dist.all_to_all_single, whole := case.whole(), case.whole())
    return whole


def all_to_all_uneven(case):
    sent, received = case.splits[case.rank], [row[case.rank] for row in case.splits]
    case.call(
        dist.all_to_all_single, whole := case.tensor(sum(received)), case.tensor(sum(sent)), received, sent
    )
    return whole


def send_and_receive(case):
    group = case.options["group"]
    sending = dist.isend(case.tensor(), (case.rank + 1) % case.size, group, tag=case.root)
    source = dist.recv(tensor := case.tensor(), None, group, tag=case.root)
    sending.wait()
    dist.barrier(group)
    return [tensor, source]


REDUCTIONS = [
    all_reduce,
    all_reduce_coalesced,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    reduce_scatter_tensor_coalesced,
]
MOVES = [
    broadcast,
    all_gather,
    all_gather_coalesced,
    all_gather_into_tensor,
    all_gather_into_tensor_coalesced,
    gather,
    scatter,
    all_to_all,
    all_to_all_single,
    all_to_all_uneven,
    send_and_receive,
]


@on_ranks(2, 3)
def test_each_collective_gives_what_gloo_gives(job):
    warnings.simplefilter("ignore", FutureWarning)
    gloo = dist.new_group(backend="gloo")
    seeds = iter(range(1000 * job.size, 1000 * job.size + 1000))
    for collective in REDUCTIONS + MOVES:
        for dtype in OPERATORS:
            for _ in range(3 if collective in REDUCTIONS else 1):
                seed = next(seeds)
                expected = collective(Case(job, seed, dtype, gloo, [as_real]))
                actual = tree_map_only(
                    torch.Tensor, as_real, collective(Case(job, seed, dtype, None, LAYOUTS))
                )
                rounds = collective in REDUCTIONS and (dtype.is_floating_point or dtype.is_complex)
                error = 4 * torch.finfo(dtype).eps if rounds else 0
                where = f"{collective.__name__} of {dtype} with seed {seed}: {{}}"
                torch.testing.assert_close(actual, expected, rtol=error, atol=error, msg=where.format)


def assert_same_as_gloo(gloo, call, *arguments):
    expected, actual = call(gloo, *arguments), call(dist.group.WORLD, *arguments)
    where = f"{call.__name__}{arguments}: {{}}"
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, msg=where.format)


@on_ranks(2, 3)
def test_sparse_all_reduce_gives_what_gloo_gives(job):
    def sparse_sum(group, seed, shape, sparse_dims, dtype):
        torch.manual_seed(seed * job.size + job.rank)
        # Some ranks have no entries, and others have several at one index.
        entries = (0, 1, 40)[(seed + job.rank) % 3]
        indices = torch.stack([torch.randint(length, [entries]) for length in shape[:sparse_dims]])
        values = torch.randint(-9, 9, [entries, *shape[sparse_dims:]]).to(dtype)
        tensor = torch.sparse_coo_tensor(indices, values, shape, check_invariants=True)
        work = dist.all_reduce(tensor, group=group, async_op=True)
        [result] = work.get_future().wait()
        return [(each.coalesce().indices(), each.coalesce().values()) for each in (tensor, result)]

    gloo = dist.new_group(backend="gloo")
    layouts = [((9,), 1), ((7, 5), 2), ((7, 5), 1), ((4, 3, 2), 2)]
    dtypes = [torch.float32, torch.float64, torch.int64]
    for seed, layout, dtype in itertools.product(range(3), layouts, dtypes):
        assert_same_as_gloo(gloo, sparse_sum, seed, *layout, dtype)


@on_ranks(2, 3)
def test_overlapping_tensors_give_what_gloo_gives(job):
    def whole_and_part(length, start):
        whole = torch.arange(float(length * job.size)) * (job.rank + 1)
        return whole, whole[start : start + length]

    def all_gather_from_within(group, *place):
        whole, part = whole_and_part(*place)
        dist.all_gather_into_tensor(whole, part, group)
        return whole

    def reduce_scatter_into_itself(group, *place):
        whole, part = whole_and_part(*place)
        dist.reduce_scatter_tensor(part, whole, group=group)
        return part

    def all_gather_from_its_list(group, *place):
        whole, part = whole_and_part(*place)
        dist.all_gather(list(whole.chunk(job.size)), part, group)
        return whole

    def all_reduce_twice_at_once(group, *place):
        whole, part = whole_and_part(*place)
        dist.all_reduce_coalesced([whole, part], group=group)
        return whole

    warnings.simplefilter("ignore", FutureWarning)
    gloo = dist.new_group(backend="gloo")
    calls = [all_gather_from_within, reduce_scatter_into_itself, all_gather_from_its_list]
    for length in (4, 1 << 16):
        for start in (0, length // 2):
            assert_same_as_gloo(gloo, all_reduce_twice_at_once, length, start)
        for call, start in itertools.product(calls, [0, length // 2, length * job.rank]):
            assert_same_as_gloo(gloo, call, length, start)


@on_ranks(2)
def test_rarer_arguments_give_what_gloo_gives(job):
    def own(count):
        return [torch.arange(3.0) * (job.rank + 1) + index for index in range(count)]

    def all_reduce_several(group):
        group.allreduce(tensors := own(2)).wait()
        return tensors

    def broadcast_several(group):
        options = dist.BroadcastOptions()
        options.rootRank, options.rootTensor = 1, 1
        group.broadcast(tensors := own(2), options).wait()
        return tensors

    def all_gather_several(group):
        group.allgather(outputs := [own(4), own(4)], own(2)).wait()
        return outputs

    def gather_from_expanded(group):
        dist.all_gather(outputs := own(2), torch.tensor([job.rank + 1.0]).expand(3), group)
        return outputs

    def all_reduce_scalar_and_empty(group):
        tensors = [torch.tensor(job.rank + 1.0), torch.zeros(0, 3)]
        for tensor in tensors:
            dist.all_reduce(tensor, group=group)
        return tensors

    def all_reduce_channels_last(group):
        tensor = torch.arange(120.0).view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
        dist.all_reduce(tensor.add_(job.rank), group=group)
        return tensor

    gloo = dist.new_group(backend="gloo")
    several = [all_reduce_several, broadcast_several, all_gather_several]
    for call in [*several, gather_from_expanded, all_reduce_scalar_and_empty, all_reduce_channels_last]:
        assert_same_as_gloo(gloo, call)
