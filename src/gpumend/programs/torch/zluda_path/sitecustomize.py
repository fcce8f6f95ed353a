"""Starts the guard in each Python of a run on ZLUDA, and then that Python's own sitecustomize."""

import importlib
import os
import sys


def _run_the_next():
    # type: () -> None
    """Python imports only the first sitecustomize on its path, and this one would hide another."""
    here, own = os.path.dirname(os.path.abspath(__file__)), sys.modules.pop(__name__)
    places = [index for index, folder in enumerate(sys.path) if os.path.abspath(folder) == here]
    folders = [sys.path.pop(index) for index in reversed(places)]
    try:
        # Where there is no other, site ignores the ImportError, as it would without this file.
        importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)
        sys.path[:0] = folders


if __name__ == "sitecustomize":
    _guard = importlib.import_module("gpumend_zluda")
    _guard.watch_run()
    importlib.import_module("gpumend_zluda_children").follow(_guard.when_imported, [_guard.OFF])
    _run_the_next()
