"""How a group's ranks meet through PyTorch's store, and how the group then shows in `troupe status`."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import troupe
from ranks import on_ranks
from support import PROGRAM, eventually, fails, run
from troupe import _native
from troupe.torch._rendezvous import rendezvous


def meet(store, rank, size, seconds=60, name="group"):
    return rendezvous(dist.PrefixStore(name, store), rank, size, timedelta(seconds=seconds), name)


def join(job, seconds=60, name="group"):
    return meet(job.store, job.rank, job.size, seconds, name)


def assert_works(world, count=1):
    ones = np.ones(count, np.float32)
    world.all_reduce(ones, ones).result()
    assert (ones == world.size).all()


def in_threads(size, body):
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(body, range(size)))


def meet_in_threads(store, size, late=None):
    def as_rank(rank):
        time.sleep(0.2 if rank == late else 0)
        with meet(store, rank, size) as world:
            assert_works(world)

    in_threads(size, as_rank)


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


class PlainStore(dist.Store):
    """Has only what Gloo needs."""

    def __init__(self):
        super().__init__()
        self.values, self.changed, self.writes = {}, threading.Condition(), []

    def set(self, key, value):
        with self.changed:
            self.values[key] = value
            self.writes.append((key, value))
            self.changed.notify_all()

    def get(self, key):
        self.wait([key], timedelta(seconds=60))
        return self.values[key]

    def wait(self, keys, timeout):
        with self.changed:
            if not self.changed.wait_for(lambda: set(keys) <= set(self.values), timeout.total_seconds()):
                raise TimeoutError

    def find(self, part):
        eventually(lambda: any(part in key for key, _ in self.writes))
        return next((key, value) for key, value in self.writes if part in key)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("kind", ["hash", "file", "tcp", "python"])
def test_every_kind_of_store_serves_again_and_again(kind, size, tmp_path):
    store = {
        "hash": dist.HashStore,
        "file": lambda: dist.FileStore(str(tmp_path / "store"), -1),
        "tcp": lambda: dist.TCPStore("127.0.0.1", 0, is_master=True),
        "python": PlainStore,
    }[kind]()
    for late in (None, 0, size - 1, None):
        meet_in_threads(store, size, late)


def test_writes_grow_only_with_the_number_of_ranks():
    meet_in_threads(store := PlainStore(), 12)
    assert len(store.writes) == 1 + 2 * 11


def test_any_part_of_an_earlier_attempt_does_no_harm():
    meet_in_threads(earlier := PlainStore(), 3)
    for count in range(1, len(earlier.writes) + 1):
        for late in (0, 1):
            store = PlainStore()
            store.values.update(earlier.writes[:count])
            meet_in_threads(store, 3, late)


@on_ranks(3, join=False)
def test_ranks_that_rejoin_at_once_under_one_name_do_not_mix_their_attempts(job):
    groups = [join(job) for _ in range(30)]
    for group in groups:
        assert_works(group)


def test_a_reader_of_the_store_learns_no_invitation(monkeypatch):
    invitations, start_root = [], _native.start_root

    def recording(*arguments):
        invitations.append(start_root(*arguments))
        return invitations[-1]

    monkeypatch.setattr(_native, "start_root", recording)
    meet_in_threads(store := PlainStore(), 2)
    invitation = json.loads(invitations[0])
    assert invitation["port"] == 0, "ranks that share a Unix socket need no port"
    everything = b"".join(key.encode() + value for key, value in store.writes)
    assert invitation["key"].encode() not in everything
    assert invitation["local_name"].encode() not in everything


def test_only_the_owner_of_a_key_opens_a_box():
    owner, other = _native.KeyPair(), _native.KeyPair()
    box = _native.seal(b"text", owner.public_key)
    assert owner.unseal(box) == b"text"
    assert [other.unseal(box), owner.unseal(box[:-1]), owner.unseal(b"")] == [None] * 3
    assert [_native.seal(b"text", b"short"), _native.seal(b"text", bytes(32))] == [None] * 2


def test_a_damaged_public_key_is_an_error_on_every_rank():
    store = PlainStore()

    def as_rank(rank):
        if rank == 2:
            return store.set(f"group/troupe/{store.find('attempt')[1].hex()}/request/2", b"\1damaged")
        with fails("protocol", "no valid public key for rank 2", [2]):
            return meet(store, rank, 3)

    in_threads(3, as_rank)


@pytest.mark.parametrize("text", [None, b"[]", b'{"error": 1}', b"{}"])
def test_a_damaged_invitation_is_an_error(text):
    store = PlainStore()
    store.set("group/troupe/attempt", b"anything")

    def as_rank(rank):
        if rank == 0:
            key = store.find("request")[1][1:]
            return store.set(f"group/troupe/reply/{key.hex()}", _native.seal(text, key) if text else b"?")
        with fails("protocol", "no valid invitation for rank 1"):
            return meet(store, 1, 2)

    in_threads(2, as_rank)


@on_ranks(2, join=False)
def test_the_secret_is_needed_and_never_stored(job):
    os.environ["TROUPE_SECRET"] = "swordfish"
    assert_works(join(job))
    # The file keeps every value that was ever set.
    history = (job.folder / "store").read_bytes()
    assert b"troupe/reply/" in history
    assert b"swordfish" not in history
    assert b"swordfish".hex().encode() not in history

    if job.rank == 0:
        threading.Thread(target=join, args=[job], daemon=True).start()
    else:
        del os.environ["TROUPE_SECRET"]
        with fails("access_denied", "another TROUPE_SECRET"):
            join(job)
    job.meet("refused")


@on_ranks(2, join=False)
def test_a_rank_that_never_comes_is_named(job):
    if job.rank == 0:
        with fails("timeout", "rank 1 did not join.*raise timeout=$", [1]):
            job.join(seconds=0.1)
    job.meet("gave up")
    if job.rank == 1:
        with fails("timeout", "rank 0 did not join.*raise timeout=$", [0]):
            job.join(seconds=0.1)


@pytest.mark.parametrize("impatient", [0, 2])
def test_every_rank_hears_who_is_missing_when_one_times_out(impatient):
    store = dist.HashStore()

    def as_rank(rank):
        if rank not in (1, 4):
            with fails("timeout", "ranks 1, 4 did not join", [1, 4]):
                meet(store, rank, 5, seconds=1 if rank == impatient else 100)

    start = time.monotonic()
    in_threads(5, as_rank)
    assert time.monotonic() - start < 30


def test_a_rank_that_dies_after_posting_its_key_is_named():
    store = PlainStore()

    def as_rank(rank):
        if rank == 1:
            request = f"group/troupe/{store.find('attempt')[1].hex()}/request/1"
            return store.set(request, b"\1" + _native.KeyPair().public_key)
        with fails("timeout", "rank 1 did not join.*can reach the others, or raise timeout=$", [1]):
            return meet(store, 0, 2, seconds=1)

    in_threads(2, as_rank)


def test_a_root_that_has_ended_is_not_waited_for():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        invitation = json.dumps({"local_name": "troupe-ended", "hosts": [], "port": port, "key": "key"})
        with fails("peer_lost", "rank 1 cannot reach rank 0", [0]):
            _native.join_root(invitation, ["127.0.0.1"], 1, 2, 100, "group")


def test_a_wrong_interface_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo,nowhere0")
    with fails("invalid_argument", 'GLOO_SOCKET_IFNAME names "nowhere0".*It has .*lo'):
        meet(dist.HashStore(), 1, 2)
    monkeypatch.setenv("TROUPE_INTERFACES", "nowhere1")
    with fails("invalid_argument", "TROUPE_INTERFACES=nowhere1"):
        meet(dist.HashStore(), 1, 2)
    monkeypatch.setenv("TROUPE_INTERFACES", "lo")
    meet_in_threads(dist.HashStore(), 2)


# Launchers.

RESTARTING = """
import os, signal, sys, time
from datetime import timedelta
import torch.distributed as dist
import troupe.torch

rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
store.set(f"process/{attempt}/{rank}", str(os.getpid()))
store.wait([f"process/{attempt}/{each}" for each in range(3)])
if (attempt, rank) == (0, 2):
    # Rank 1 posts its key, and dies without reading the reply to it.
    time.sleep(1)
    os.kill(victim := int(store.get("process/0/1")), signal.SIGSTOP)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(victim, signal.SIGKILL))
    signal.alarm(1)
dist.init_process_group("troupe", timeout=timedelta(seconds=30))
dist.barrier()
sys.stdout.write(f"attempt {attempt} rank {rank}\\n")
dist.destroy_process_group()
"""


def test_the_first_restart_works_after_a_rank_dies_while_joining(tmp_path):
    (script := tmp_path / "script.py").write_text(RESTARTING)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3", "--max-restarts=1"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    done = run([*torchrun, *meeting, script])
    assert sorted(done.stdout.splitlines()) == [f"attempt 1 rank {rank}" for rank in range(3)]


RERUNNING = """
import subprocess, sys
from datetime import timedelta
import torch, torch.distributed as dist

store, rank = sys.argv[1], int(sys.argv[2])
child = None if rank else subprocess.Popen([sys.executable, __file__, store, "1"])
dist.init_process_group("gloo", f"file://{store}", timedelta(seconds=60), world_size=2, rank=rank)
dist.all_reduce(count := torch.ones(1))
import troupe.torch
assert count == troupe.torch.communicator().size == 2
dist.destroy_process_group()
sys.exit(child and child.wait())
"""


def test_a_child_that_runs_the_script_again_meets_its_parent(tmp_path):
    (script := tmp_path / "script.py").write_text(RERUNNING)
    run([sys.executable, "-m", "troupe.torch", script, tmp_path / "store", "0"])


# Several hosts, each a network namespace.

needs_hosts = pytest.mark.skipif(
    os.geteuid() != 0
    or not shutil.which("ip")
    or subprocess.run(["unshare", "--net", "true"]).returncode != 0,
    reason="it needs root, iproute2 and network namespaces",
)


def ip(*commands):
    run(["ip", "-batch", "-"], input="\n".join(commands) + "\n")


def become_host(job):
    del os.environ["GLOO_SOCKET_IFNAME"]
    os.unshare(os.CLONE_NEWNET)
    # The name resolves without a name server, and to no address that another host can reach.
    os.unshare(os.CLONE_NEWUTS)
    socket.sethostname("localhost")
    ip("link set lo up")
    job.store.set(f"process{job.rank}", str(os.getpid()))


def connect(job, name, address, ends=(0, 1)):
    """Joins two hosts by a cable. In `address`, {} stands for the rank plus 1."""
    if job.rank == ends[0]:
        ip(f"link add {name} type veth peer name {name} netns {job.store.get(f'process{ends[1]}').decode()}")
    job.meet(f"{name} made")
    if job.rank in ends:
        flags = " nodad" if ":" in address else ""
        ip(f"address add {address.format(job.rank + 1)} dev {name}{flags}", f"link set {name} up")
        eventually(lambda: "state UP" in run(["ip", "link", "show", name]).stdout)
    job.meet(f"{name} up")


def add_unreachable_addresses(job, count):
    """Gives rank 0 addresses for which rank 1's packets vanish."""
    addresses = [f"198.51.100.{16 * number + 1}" for number in range(count)]
    ip("link add void type veth peer name beyond", "link set void up", "link set beyond up")
    if job.rank == 1:
        ip("address add 203.0.113.2/24 dev void", "neigh add 203.0.113.1 lladdr 02:00:00:00:00:01 dev void")
        ip("route add default via 203.0.113.1")
    for number, address in enumerate(addresses if job.rank == 0 else []):
        ip(f"link add side{number} type veth peer name far{number}", f"link set far{number} up")
        ip(f"address add {address}/28 dev side{number}", f"link set side{number} up")


def tcp_store(job, host, server):
    """The rank that serves it knows it as 127.0.0.1."""
    store = dist.TCPStore("127.0.0.1", 29500, is_master=True) if job.rank == server else None
    job.meet("serving")
    return store or dist.TCPStore(host, 29500)


def assert_prompt(job, store, size=2):
    """Each unreachable address that is dialled first would cost 0.1 s."""
    times = []
    for number in range(5):
        start = time.monotonic()
        world = meet(store, job.rank, size, name=str(number))
        times.append(time.monotonic() - start)
        with world:
            assert_works(world)
    assert min(times) < 0.5


def sent_bytes(name):
    line = next(line for line in Path("/proc/self/net/dev").read_text().splitlines() if f"{name}:" in line)
    return int(line.split()[9])


@needs_hosts
@on_ranks(2, join=False)
def test_two_hosts_meet_through_a_file_past_unreachable_addresses(job):
    become_host(job)
    add_unreachable_addresses(job, 8)
    connect(job, "wire", "192.0.2.{}/24")
    assert_prompt(job, job.store)


@needs_hosts
@on_ranks(2, join=False)
def test_two_hosts_meet_over_ipv6(job):
    become_host(job)
    connect(job, "wire", "2001:db8::{}/64")
    store = tcp_store(job, "2001:db8::1", server=0)
    assert_prompt(job, store)
    job.meet("done")


def connect_through_router(job):
    """Ranks 0 and 1 share no subnet, so only the store's address shows which of rank 0's is right."""
    become_host(job)
    add_unreachable_addresses(job, 8)
    connect(job, "left", "192.0.2.{}/28", (0, 2))
    connect(job, "right", "192.0.2.13{}/28", (1, 2))
    if job.rank == 2:
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    else:
        ip(f"route add 192.0.2.0/24 via {('192.0.2.3', '192.0.2.133')[job.rank]}")
    job.meet("routed")


@needs_hosts
@on_ranks(3, join=False)
def test_the_store_may_be_on_a_third_host(job):
    connect_through_router(job)
    store = tcp_store(job, "192.0.2.3", server=2)
    if job.rank < 2:
        assert_prompt(job, store)
    job.meet("done")


@needs_hosts
@on_ranks(3, join=False)
def test_rank_0_may_know_its_store_as_loopback(job):
    connect_through_router(job)
    store = tcp_store(job, "192.0.2.1", server=0)
    if job.rank < 2:
        assert_prompt(job, store)
    job.meet("done")


@needs_hosts
@on_ranks(2, join=False)
def test_the_named_interfaces_carry_the_meeting_and_the_data(job):
    become_host(job)
    wires = {"manage": "192.0.2.{}/24", "fast": "198.51.100.{}/24", "direct": "169.254.1.{}/16"}
    for name, address in wires.items():
        Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
        connect(job, name, address)
    cases = [
        ("fast", "", "fast"),
        ("lo,fast,", "", "fast"),
        ("fast", "manage", "manage"),
        ("direct", "", "direct"),
    ]
    for number, (for_gloo, for_troupe, expected) in enumerate(cases):
        os.environ.update(GLOO_SOCKET_IFNAME=for_gloo, TROUPE_INTERFACES=for_troupe)
        before = {name: sent_bytes(name) for name in wires}
        with join(job, name=str(number)) as world:
            assert_works(world, 1 << 20)
        sent = {name: sent_bytes(name) - before[name] for name in wires}
        assert sent.pop(expected) > 1 << 20
        # A handshake alone takes more than this.
        assert max(sent.values()) < 500
        job.meet(f"counted {number}")


# Ranks that disagree on the backend.


def gloo_group(job, seconds=100):
    return dist.ProcessGroupGloo(
        dist.PrefixStore("group", job.store), job.rank, job.size, timedelta(seconds=seconds)
    )


def disagree(job, gloo_ranks, make_gloo, make_troupe):
    job.meet("ready")
    start = time.monotonic()
    if job.rank in gloo_ranks:
        with pytest.raises(RuntimeError):
            make_gloo()
    else:
        listed = ", ".join(map(str, gloo_ranks))
        with fails("mismatch", f"{listed} made this group with Gloo.*TROUPE_REPLACE_GLOO=1", gloo_ranks):
            make_troupe()
    assert time.monotonic() - start < 15


@on_ranks(4, join=False)
def test_gloo_ranks_are_named_by_a_troupe_rank_0(job):
    disagree(job, [1, 3], lambda: job.join("gloo"), job.join)


@on_ranks(4, join=False)
def test_gloo_ranks_are_named_when_rank_0_is_one(job):
    disagree(job, [0, 1], lambda: gloo_group(job), lambda: join(job, 100))
    # Neither the report nor Gloo's records spoil the next attempt.
    job.meet("failed")
    time.sleep(1.5 if job.rank == 2 else 0)
    assert_works(join(job))


@on_ranks(3, join=False)
def test_an_earlier_gloo_group_is_no_disagreement(job):
    group = gloo_group(job)
    for late in (0, 2):
        time.sleep(1.5 if job.rank == late else 0)
        assert_works(join(job))
    del group


@on_ranks(2, join=False)
def test_nor_is_a_gloo_rank_that_gave_up(job):
    if job.rank == 1:
        with pytest.raises(RuntimeError):
            gloo_group(job, seconds=0.1)
    job.meet("gave up")
    time.sleep(1.5 * job.rank)
    assert_works(join(job))


# Groups that have met.


def test_a_timeout_names_the_argument_if_one_was_given(monkeypatch):
    monkeypatch.setenv("TROUPE_TIMEOUT", "1")
    for of_job, of_call, advice in [
        (1, None, "timeout=$"),
        (None, 0.1, "timeout=$"),
        (None, None, "TROUPE_TIMEOUT"),
    ]:
        ranks = troupe.Communicator.in_process(2, timeout=of_job)
        with fails("timeout", f"only slow, raise {advice}", [1]):
            ranks[0].barrier(timeout=of_call).result()


@on_ranks(5, join=False)
def test_a_barrier_names_every_late_rank(job):
    for number, late in enumerate([(1, 3), (0, 2, 4), (0, 1), (4,)]):
        world = join(job, name=str(number))
        job.meet(f"joined {number}")
        if job.rank not in late:
            with fails("timeout", f"waiting for ranks? {', '.join(map(str, late))}:", late):
                world.barrier(timeout=1).result()
        job.meet(f"timed out {number}")


@on_ranks(4, join=False)
def test_a_barrier_tells_frozen_ranks_from_busy_ones(job):
    world = join(job)
    job.store.set(f"process{job.rank}", str(os.getpid()))
    job.meet("joined")
    if job.rank == 0:
        os.kill(frozen := int(job.store.get("process1")), signal.SIGSTOP)
        with fails("timeout", "ranks 2, 3 have not entered it, and rank 1 does not answer", [1, 2, 3]):
            world.barrier(timeout=0.5).result()
        os.kill(frozen, signal.SIGCONT)
        (job.folder / "resumed").touch()
    eventually((job.folder / "resumed").exists)


@on_ranks(4, join=False)
def test_200_groups_fit_in_1024_descriptors(job):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    job.join()
    groups = [dist.new_group() for _ in range(200)]
    for group in groups:
        dist.all_reduce(count := torch.ones(1), group=group)
        sent = dist.isend(count, (job.rank + 1) % 4, group)
        dist.recv(received := torch.zeros(1), (job.rank - 1) % 4, group)
        sent.wait()
        assert received == 4
    job.meet("used")


def own_jobs():
    jobs = json.loads(run([PROGRAM, "status", "--json", "--wait", "30"]).stdout)["jobs"]
    return [job for job in jobs if any(rank["pid"] == os.getpid() for rank in job["ranks"])]


def groups_in(job):
    return {group["name"]: group["members"] for group in job["communicators"]}


@on_ranks(3, join=False)
def test_status_shows_groups_by_name_in_one_job(job):
    odd_name = 'tp "1"\n\x1b[2J\u00e9'
    # Neither pair can share the other's connections, nor can the whole job share theirs.
    members = {"pair": [1, 2], odd_name: [2, 0], "all": [0, 1, 2], "alone": [0]}
    groups = [
        meet(job.store, ranks.index(job.rank), len(ranks), name=name)
        for name, ranks in members.items()
        if job.rank in ranks
    ]
    job.meet("joined")
    if job.rank == 2:
        [shown] = own_jobs()
        assert (shown["size"], groups_in(shown)) == (3, members)
        text = run([PROGRAM, "status"]).stdout
        assert "\ngroup pair:\n" in text
        assert "\x1b" not in text
    job.meet("shown")
    del groups


@on_ranks(3, join=False, exits={1: -signal.SIGKILL})
def test_status_shows_one_job_after_a_recovery(job):
    world = join(job, name="old")
    assert_works(world)
    job.meet("joined")
    if job.rank == 1:
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    with contextlib.suppress(troupe.Error):
        world.barrier().result()
    with meet(job.store, job.rank // 2, 2, name="new") as survivors:
        assert_works(survivors)
        [shown] = own_jobs()
        assert groups_in(shown) == {"old": [0, 1, 2], "new": [0, 2]}
        assert [rank["presence"] for rank in shown["ranks"]] == ["answers", "gone", "answers"]
        assert_works(survivors)
