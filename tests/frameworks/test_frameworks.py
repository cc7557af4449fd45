"""Unchanged training scripts move from Gloo to Troupe with one variable. `./dev frameworks` runs this."""

import contextlib
import json
import os
import sys
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent
RANKS = range(2)
TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={len(RANKS)}"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]
# On CPUs, `accelerate launch` starts several ranks only through MPI. Lightning starts its own ranks.
COMMANDS = {
    "accelerate": [*TORCHRUN, HERE / "train_accelerate.py"],
    "transformers": [*TORCHRUN, HERE / "train_transformers.py"],
    "lightning_ddp": [sys.executable, HERE / "train_lightning.py", "ddp"],
    "lightning_ddp_spawn": [sys.executable, HERE / "train_lightning.py", "ddp_spawn"],
}


def train(command, folder, **variables):
    """Runs a script with `folder` as its home and working folder, and returns each rank's results."""
    folder.mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": folder,
        "TMPDIR": folder,
        "PYTHONDONTWRITEBYTECODE": "1",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "TROUPE_TRACE": folder / "trace-%r.json",
        "TROUPE_RECORD": folder / "failures.log",
    }
    with psutil.Popen(command, cwd=folder, env=environment | variables) as launcher:
        try:
            assert launcher.wait(timeout=300) == 0
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in [launcher, *launcher.children(recursive=True)]:
                    process.kill()
    return [json.loads((folder / f"results-{rank}.json").read_text()) for rank in RANKS]


def traced_all_reduces(folder, rank):
    """Counts the all-reduces in the trace that Troupe wrote for one rank."""
    lines = (folder / f"trace-{rank}.json").read_text().splitlines()
    events = [json.loads(line.rstrip(",]")) for line in lines if line.startswith("{")]
    return sum(event.get("name") == "all_reduce" and event["ph"] in "Bb" for event in events)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_framework_has_gloos_losses_on_troupe(name, tmp_path):
    on_gloo = train(COMMANDS[name], tmp_path / "gloo")
    assert not list((tmp_path / "gloo").glob("trace-*"))
    losses = on_gloo[0]["losses"]
    assert losses[-1] < 0.9 * losses[0]

    on_troupe = train(COMMANDS[name], tmp_path / "troupe", TROUPE_REPLACE_GLOO="1")
    for rank in RANKS:
        assert traced_all_reduces(tmp_path / "troupe", rank) >= len(losses)
        # A sum of two numbers does not depend on their order, so not even the rounding may differ.
        assert on_troupe[rank]["losses"] == on_gloo[rank]["losses"]
        assert on_troupe[rank]["weights"] == on_gloo[0]["weights"]
