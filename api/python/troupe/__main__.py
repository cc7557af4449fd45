"""Runs the `troupe` program that is bundled with the package."""

import os
import signal
import sys
from pathlib import Path

from troupe import _native


def main() -> None:
    # Python ignores these signals. Restore them, or the program and its ranks would ignore them too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_native.__file__).parent / "bin" / "troupe", ["troupe", *sys.argv[1:]])


if __name__ == "__main__":
    main()
