"""What the wheel installs."""

import ast
import importlib.metadata
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import troupe
from support import PROGRAM, python, run

PACKAGE = Path(troupe.__file__).parent


def test_the_program_has_the_packages_version():
    assert importlib.metadata.version("troupe") == troupe.__version__
    assert troupe.__version__ in run([PROGRAM, "--version"]).stdout


def test_survivors_shrink_a_job_that_the_program_started(tmp_path):
    script = """
        import array, os, troupe
        world = troupe.Communicator.from_env()
        if world.rank == 1:
            world.recv(bytearray(1), 0).result(), world.recv(bytearray(1), 2).result()
            os._exit(1)
        try:
            world.send(b"x", 1).result()
            world.barrier().result()
        except troupe.Error as error:
            with world.shrink().result() as rest:
                total = array.array("i", [world.rank + 1])
                rest.all_reduce(total, total).result()
                facts = f"{error.code.name} {error.culprits} {rest.lineage.old_ranks} {total[0]};"
                os.write(1, facts.encode())
    """
    command = [PROGRAM, "run", "-n", "3", "--keep-going", "--", *python(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path)
    assert done.stdout == "peer_lost (1,) [0, 2] 4;" * 2, done.stderr


@pytest.mark.parametrize("pattern", ["_native*.so", "bin/troupe"])
def test_the_host_supplies_only_the_runtimes_openssl_and_its_rdma_library(pattern):
    [binary] = PACKAGE.glob(pattern)
    found = dict(re.findall(r"lib(\S+)\.so\S* => (.*)", run(["ldd", binary]).stdout))
    carried = {name for name, place in found.items() if place.startswith(str(PACKAGE))}
    assert {"troupe", "caf_core", "sodium"} <= carried
    from_host = {"c", "m", "pthread", "gcc_s", "stdc++", "ibverbs", "nl-3", "nl-route-3"}
    from_host |= {"ssl", "crypto", "z", "zstd"}
    assert set(found) - carried <= from_host
    assert not {"ibverbs", "ssl", "crypto"} & carried


def test_the_program_runs_an_mpi_program_on_the_wheels_library():
    script = """
        import ctypes, os
        mpi, size, world = ctypes.CDLL("libmpi.so.12"), ctypes.c_int(), 0x44000000
        mpi.MPI_Init(None, None), mpi.MPI_Comm_size(world, ctypes.byref(size)), mpi.MPI_Finalize()
        mapped = {line.split()[-1] for line in open("/proc/self/maps")}
        files = [file for file in mapped if "libmpi" in file or "libstdc++" in file]
        os.write(1, f"{size.value} {sorted(files)};".encode())
    """
    # This Python's other packages need its own C++ runtime, which is newer than the system's.
    runtime = run(python("import troupe; print(open('/proc/self/maps').read())")).stdout
    files = sorted([re.findall(r"/\S*libstdc\+\+\S*", runtime)[0], f"{PACKAGE}/lib/troupe-mpi/libmpi.so.12"])
    assert run([PROGRAM, "run", "--mpi", "-n", "2", "--", *python(script)]).stdout == f"2 {files};" * 2


def test_importing_it_first_leaves_python_its_own_openssl():
    report = "import ssl; print(ssl.OPENSSL_VERSION)"
    assert run(python(f"import troupe; {report}")).stdout == run(python(report)).stdout


def test_it_runs_on_a_host_without_openssl_or_rdma_libraries():
    hiding = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*hiding, "true"], capture_output=True).returncode != 0:
        pytest.skip("hiding the host's libraries needs a mount namespace")
    # The loader passes over an ELF file of the other word size, as if it were not there.
    script = """
        set -e
        printf '\\177ELF\\1' >"$1" && truncate -s 1024 "$1"
        for carried in "$2"/lib/spare/*; do
          for own in /usr/lib/*-linux-gnu/"${carried##*/}" /usr/lib64/"${carried##*/}"; do
            [ ! -e "$own" ] || mount --bind "$1" "$own"
          done
        done
        shift 2 && "$@"
    """
    job = python("import troupe; troupe.Communicator.in_process(2); print(open('/proc/self/maps').read())")
    with tempfile.NamedTemporaryFile() as decoy:
        maps = run([*hiding, "sh", "-c", script, "sh", decoy.name, PACKAGE, *job]).stdout
    assert f"{PACKAGE}/lib/spare/libibverbs" in maps


def test_importing_it_does_not_import_numpy():
    assert run(python("import sys, troupe; print('numpy' in sys.modules)")).stdout == "False\n"


def test_the_stubs_name_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = ast.parse((PACKAGE / "_native.pyi").read_text())
    classes = {node.name: node.body for node in stubs.body if isinstance(node, ast.ClassDef)}
    functions = {node.name for node in stubs.body if isinstance(node, ast.FunctionDef)}
    assert public(classes) | public(functions) == public(dir(troupe._native))
    internal = {"DataType", "KeyPair", "Span", "TensorBuffers", "TensorRules"}
    assert public(classes) - internal | {"Error", "located_dtype", "when_any"} == set(troupe.__all__)
    assert set(troupe.__all__) <= set(dir(troupe))

    def compare(body, real):
        declared = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        declared += [node.targets[0].id for node in body if isinstance(node, ast.Assign)]
        declared += [node.target.id for node in body if isinstance(node, ast.AnnAssign)]
        assert public(declared) == public(getattr(real, "__members__", vars(real))), real.__name__
        for node in body:
            if isinstance(node, ast.ClassDef):
                compare(node.body, getattr(real, node.name))

    for name in public(classes):
        compare(classes[name], getattr(troupe._native, name))
    assert (PACKAGE / "py.typed").exists()
