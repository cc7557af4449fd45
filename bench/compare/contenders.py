"""Fetches and builds the libraries that are compared, and returns the command that times each."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "troupe-peers"
PACKAGES = {"openmpi": ["openmpi", "ucc"], "mpich": ["mpich"], "impi": ["impi_rt"]}

Command = list[str]


def fetch(peer: str) -> Path:
    prefix = CACHE / peer
    if not (prefix / "lib/libmpi.so").exists():
        if not shutil.which("micromamba"):
            sys.exit(
                "compare: this needs micromamba (https://mamba.readthedocs.io), to get the MPI libraries"
            )
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "-yq", "-p", prefix, *channel, *PACKAGES[peer]], check=True)
    return prefix


def build(source: str, headers: Path, library: Path, program: Path) -> str:
    compiler = [os.environ.get("CXX", "c++"), "-O3", "-std=c++20", "-DOMPI_SKIP_MPICXX", f"-I{headers}"]
    rpath = f"-Wl,-rpath,{library.parent}"
    subprocess.run([*compiler, HERE / source, library, rpath, "-o", program], check=True)
    return str(program)


@functools.cache
def build_for_mpi(peer: str, scratch: Path) -> str:
    headers = fetch("mpich" if peer == "impi" else peer) / "include"  # Intel MPI has MPICH's ABI
    return build("mpi_times.cpp", headers, fetch(peer) / "lib/libmpi.so", scratch / peer)


def peers(mode: str, ranks: int, scratch: Path) -> dict[str, Command]:
    program = build_for_mpi("openmpi", scratch)

    def open_mpi(flags: str) -> Command:
        launcher = [f"{CACHE}/openmpi/bin/mpirun", "--allow-run-as-root", "-n", str(ranks)]
        return ["env", "UCX_TLS=sm,self", *launcher, *flags.split(), program]

    if mode == "tcp":
        return {"Open MPI": open_mpi("--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo")}
    if mode == "crowded":  # The other MPI libraries spin without yielding the core.
        return {"Open MPI": open_mpi("--oversubscribe --bind-to none --mca pml ob1 --mca btl self,sm")}
    ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
    local = ["-hosts", "127.0.0.1", "-n", str(ranks)]
    mpich = [f"{CACHE}/mpich/bin/mpiexec", "-launcher", "fork", "-bind-to", "core"]
    intel = [f"PATH={CACHE}/impi/bin:{os.environ['PATH']}", f"I_MPI_ROOT={CACHE}/impi", "I_MPI_FABRICS=shm"]
    return {
        "Open MPI": open_mpi("--mca pml ob1 --mca btl self,sm"),
        "UCC": open_mpi(f"{ucx} --mca coll_ucc_enable 1 --mca coll_ucc_priority 100"),
        "MPICH": [*mpich, *local, build_for_mpi("mpich", scratch)],
        "Intel MPI": ["env", *intel, "mpiexec", "-bootstrap", "fork", *local, build_for_mpi("impi", scratch)],
    }


def troupe_run(prefix: Path, mode: str, ranks: int) -> Command:
    settings = ["TROUPE_TUNING=off", *(["TROUPE_TRANSPORT=tcp"] if mode == "tcp" else [])]
    return ["env", *settings, f"{prefix}/bin/troupe", "run", "-n", str(ranks)]


def troupe(prefix: Path, mode: str, ranks: int, scratch: Path) -> Command:
    library = next(prefix.glob("lib*/**/libtroupe.so"), None)
    if library is None:
        sys.exit(f"compare: Troupe is not installed in {prefix}")
    program = build("troupe_times.cpp", prefix / "include", library, scratch / "troupe_times")
    buffers = "window" if mode == "window" else "ordinary"
    return [*troupe_run(prefix, mode, ranks), "--", program, buffers]


def troupe_mpi(prefix: Path, mode: str, ranks: int, scratch: Path) -> Command:
    """Runs the program that was built for MPICH, on Troupe's MPI library."""
    return [*troupe_run(prefix, mode, ranks), "--mpi", "--", build_for_mpi("mpich", scratch)]
