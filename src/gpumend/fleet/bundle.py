"""A script that carries gpumend to a node, runs it from a temporary folder, and removes that."""

from __future__ import annotations

import base64
import importlib.util
import io
import json
import os
import sys
import zipfile
from collections.abc import Iterator

from gpumend.repair import files

_CARRIED = ("gpumend", "charset_normalizer", "packaging", "platformdirs", "pynvml")
# For any Python 3. It looks for one that gpumend can run on, first of all the one that sent it.
_SCRIPT = """
import base64, io, json, os, shutil, signal, subprocess, sys, tempfile, zipfile
options = json.loads({options!r})
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
names = ["python3.%d" % minor for minor in range(20, 9, -1)]
given = os.path.expanduser(options["python"] or os.environ.get("VIRTUAL_ENV", ""))
pythons = [options["own"], sys.executable, given, given + "/bin/python"] + names
needs = "import sys; assert sys.version_info >= (3, 10)"
def serves(python, test):
    quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return python and shutil.which(python) and not subprocess.call([python, "-c", test], **quiet)
tests = [needs + "; import numpy", needs] if options["verify"] else [needs]
python = next((p for test in tests for p in pythons if serves(p, test)), None)
if python is None:
    sys.exit("it has no Python 3.10 or later")
with tempfile.TemporaryDirectory(prefix="gpumend-") as folder:
    zipfile.ZipFile(io.BytesIO(base64.b64decode({archive!r}))).extractall(folder)
    start = "import sys; sys.path[0] = sys.argv[1]; import gpumend.fleet.node as n; n.main()"
    command = [python, "-c", start, folder, json.dumps(options)]
    sys.exit(subprocess.call(command, stdin=subprocess.DEVNULL))
"""


def _files() -> Iterator[tuple[str, str]]:
    """Gives the path and the name in the archive of every module and data file."""
    for name in _CARRIED:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin
        top = os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin
        for path in files.walk(top) or [top]:
            inside = os.path.relpath(path, os.path.dirname(top))
            # Compiled modules only speed a package up, and may not suit the node.
            is_compiled = inside.endswith((".pyc", ".so", ".pyd"))
            if not is_compiled and "examples" not in inside.split(os.sep):
                yield path, inside


def script(python: str | None, verify: bool) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path, name in _files():
            archive.write(path, name)
    options = json.dumps({"python": python, "verify": verify, "own": sys.executable})
    return _SCRIPT.format(options=options, archive=base64.b64encode(buffer.getvalue())).encode()
