"""explain on large logs with one fault in the middle: python -m benchmarks.logs.

Exits with 1 if the fault is missed, memory passes 200 MB, or time grows faster than size.
"""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Run, measure

GPUMEND = str(Path(sys.executable).with_name("gpumend"))
FAULT = "Failed to initialize NVML: Driver/library version mismatch"
LINES = (
    "2026-12-25 10:{a:02}:{b:02},{c:03} INFO [rank{d}] step {n} loss {x:.5f} lr {y:.2e} "
    "device cuda:{d}",
    "[rank{d}]: \x1b[32mEpoch {a}\x1b[0m: {b}%|\u2588\u2588\u258d  | {c}/999 "
    "[00:{b:02}<01:{a:02}, {x:.2f}it/s]",
    '{{"level": "info", "msg": "saved \\"/data/run-{n}/shard-{c}.pt\\"", "error": null, '
    '"gpu": {d}}}',
    "node{d}:{n}:{c} [{d}] NCCL INFO Channel {a:02}/0 : {d}[{d}] -> 1[1] via P2P/CUMEM, "
    "torch version ok",
)


def write_log(path: Path, megabytes: int, separator: str) -> None:
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for half in (1, 2):
            while file.tell() < half * megabytes * 500_000:
                for form in LINES * 50:
                    a, b, c, d, n = (chance.randrange(top) for top in (60, 60, 999, 8, 10**7))
                    file.write(
                        form.format(a=a, b=b, c=c, d=d, n=n, x=chance.random(), y=chance.random())
                        + separator
                    )
            if half == 1:
                file.write(FAULT + separator)


def explain(path: Path) -> Run:
    return measure([GPUMEND, "explain", str(path)], statuses=(1,))


def main() -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        for shape, separator in (("many lines", "\n"), ("one line", " ")):
            runs = []
            for megabytes in (10, 100):
                write_log(path, megabytes, separator)
                runs.append(explain(path))
            done = subprocess.run([GPUMEND, "explain", path, "--json"], capture_output=True)
            found = [finding["id"] for finding in json.loads(done.stdout)["findings"]]
            small, large = runs
            ratio = large.seconds / small.seconds
            print(
                f"{shape}: 100 MB in {large.seconds:.1f} s and {large.megabytes:.0f} MB, "
                f"{ratio:.1f} times the time of 10 MB; found {found}"
            )
            passed &= found == ["driver.version-mismatch"] and large.megabytes < 200 and ratio < 12
    return passed


if __name__ == "__main__":
    sys.exit(not main())
