"""Loads the interpreter's own OpenSSL, and so must be imported before the extension.

A process loads one library of each name. If Troupe's came first, Python's ssl and hashlib modules would
have to use that copy, which under conda is often older than they need.
"""

import contextlib
import importlib

with contextlib.suppress(ImportError):
    importlib.import_module("_ssl")
