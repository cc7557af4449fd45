"""The example that trains while ranks are killed and replaced."""

import importlib
import re
import sys

import pytest

from ranks import ROOT, needs_backend
from support import run

EXAMPLE = ROOT / "examples" / "elastic"

pytestmark = needs_backend


def test_training_survives_kills_and_takes_in_new_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPE_RECORD", str(tmp_path / "failures.log"))
    output = run([sys.executable, "-B", EXAMPLE / "supervisor.py", "troupe", "4"], cwd=tmp_path).stdout

    # Each group must hold every process that was not killed, so no survivor was restarted.
    living, killed = set(), []
    for line in output.splitlines():
        if kill := re.match(r"killed rank (\d) \(process (\d+)\) (.*)", line):
            living.remove(kill[2])
            killed.append((int(kill[1]), kill[3]))
        elif group := re.match(r"group of processes \[(.*?)\]", line):
            members = set(group[1].split(", "))
            assert living <= members, output
            living = members
    assert len(killed) == 6
    assert {(0, "during training"), (3, "during training"), (0, "during the recovery")} <= set(killed)
    assert "4 replicas have identical weights and optimizer state" in output
    assert "each step was applied once" in output


def test_the_examples_check_notices_a_repeated_step_and_unequal_optimizers(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    supervisor = importlib.import_module("supervisor")

    def trained(steps):
        replica = supervisor.Replica()
        for step in steps:
            replica.step = step
            replica.train_step(replica.network, rank=0, ranks=1)
        return replica

    first, second = trained([0, 1, 2]), trained([0, 1, 2])
    supervisor.check([first, second])
    with pytest.raises(SystemExit, match="away from those of an undisturbed process"):
        supervisor.check([trained([0, 1, 1, 2])])
    next(iter(second.optimizer.state.values()))["exp_avg"].zero_()
    with pytest.raises(SystemExit, match="the replicas differ"):
        supervisor.check([first, second])
