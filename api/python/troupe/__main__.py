"""Runs the `troupe` program that the package carries."""

import os
import signal
import sys
from pathlib import Path

from troupe import _native


def main() -> None:
    # Python ignores these, and the program and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_native.__file__).parent / "bin" / "troupe", ["troupe", *sys.argv[1:]])


if __name__ == "__main__":
    main()
