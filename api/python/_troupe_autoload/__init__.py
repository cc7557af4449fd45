"""Applies TROUPE_REPLACE_GLOO. Every `import torch` runs this, through an entry point.

It is a package of its own so that programs that do not set the variable never load Troupe's library.
"""

import importlib
import os

VARIABLE = "TROUPE_REPLACE_GLOO"

_MEANINGS = {
    **dict.fromkeys(["1", "on", "true", "yes"], True),
    **dict.fromkeys(["", "0", "off", "false", "no"], False),
}


def replace_gloo_if_asked() -> None:
    value = os.environ.get(VARIABLE, "")
    wanted = _MEANINGS.get(value.strip().lower())
    if wanted is None:
        raise ValueError(f'{VARIABLE} is "{value}", but must be 1 or 0')
    if wanted:
        # The package troupe.torch may be the one that is importing torch, and then has no names yet.
        importlib.import_module("troupe.torch._replacement").replace_gloo()
