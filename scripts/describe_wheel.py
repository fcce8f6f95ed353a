"""Prints the fields of a row in a program's builds.json that a wheel itself settles.

.venv/bin/python scripts/describe_wheel.py WHEEL-OR-FOLDER
"""

from __future__ import annotations

import json
import sys

import gpumend
from gpumend.diagnose.coverage import main_targets
from gpumend.model.code import DeviceCode


def describe(path: str) -> dict[str, object]:
    """Reads the architectures of the wheel's library that has the most GPU code."""
    codes = (
        DeviceCode(binary.path, binary.code) for binary in gpumend.inspect(path, gpus=[]).binaries
    )
    code = max(codes, key=lambda code: code.count)
    targets = main_targets(code)
    archs = [target.partition(":")[0] for target in targets if not target.startswith("compute_")]
    ptx = next((target for target in targets if target.startswith("compute_")), None)
    return {"archs": list(dict.fromkeys(archs)), "ptx": ptx}


if __name__ == "__main__":
    print(json.dumps(describe(sys.argv[1])))
