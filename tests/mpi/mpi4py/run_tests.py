"""Runs mpi4py's own tests as one rank of a job. `./dev mpi4py` fetches them, and starts this.

usage: run_tests.py FOLDER [NAME...], for the files FOLDER/test_NAME.py
"""

import os
import sys
import unittest
from pathlib import Path

from mpi4py import MPI

HERE = Path(__file__).resolve().parent


def lines_of(name: str) -> list[str]:
    lines = (HERE / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def expected_skips(modules: list[str], ranks: int) -> set[str]:
    rows = [line.split() for line in lines_of("skipped.txt")]
    return {test for sizes, test in rows if str(ranks) in sizes.split(",") and test.split(".")[0] in modules}


def main() -> None:
    world = MPI.COMM_WORLD
    library = MPI.Get_library_version()
    if not library.startswith("Troupe") or world.size != int(os.environ["WORLD_SIZE"]):
        sys.exit(f"this is a job of {world.size} ranks on {library}")

    sys.path.insert(0, sys.argv[1])
    modules = [f"test_{name}" for name in sys.argv[2:] or lines_of("files.txt")]
    suite = unittest.defaultTestLoader.loadTestsFromNames(modules)
    # After a failure the ranks are out of step, and the next test could hang.
    result = unittest.TestResult()
    result.failfast = True
    suite.run(result)
    problems = [f"{test.id()}\n{trace}" for test, trace in result.errors + result.failures]

    skipped = {test.id(): reason for test, reason in result.skipped}
    expected = expected_skips(modules, world.size)
    if result.wasSuccessful():
        problems += [f"{test} was skipped: {skipped[test]}" for test in sorted(skipped.keys() - expected)]
        problems += [f"{test} is in skipped.txt, but ran" for test in sorted(expected - skipped.keys())]
    if problems or not result.wasSuccessful():
        print(
            f"mpi4py: on rank {world.rank} of {world.size}:", *problems, sep="\n", file=sys.stderr, flush=True
        )
        world.Abort(1)
    if world.rank == 0:
        passed = result.testsRun - len(skipped)
        print(f"mpi4py: on {world.size} ranks, {passed} tests passed and {len(skipped)} were skipped")


if __name__ == "__main__":
    main()
