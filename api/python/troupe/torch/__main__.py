"""Runs a script with Troupe wherever it asks for Gloo: torchrun -m troupe.torch SCRIPT [ARGUMENT...]"""

import runpy
import sys
from pathlib import Path

from troupe.torch import replace_gloo


def main() -> None:
    del sys.argv[0]
    if not sys.argv or not Path(sys.argv[0]).is_file():
        sys.exit("usage: torchrun -m troupe.torch SCRIPT [ARGUMENT...], where SCRIPT is a Python file")
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    replace_gloo()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
