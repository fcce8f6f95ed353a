"""fleet on 10,000 snapshots against 1,000: python -m benchmarks.fleet. Exits with 1 past 12 times.

One node in 20 is broken, and one in 100 has a kernel of its own, so the groups grow with the nodes.
"""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import Run, measure
from gpumend.share import file

GPUMEND = str(Path(sys.executable).with_name("gpumend"))


def summarise(count: int) -> Run:
    healthy, broken = (file.read(file.examples()[name]) for name in ("healthy", "gtx1080"))
    usual = file.dumps(healthy), file.dumps(broken)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            text = usual[number % 20 == 1]
            if number % 100 == 0:
                host = replace(healthy.facts.host, kernel=f"6.8.{number}")
                text = file.dumps(replace(healthy, facts=replace(healthy.facts, host=host)))
            Path(folder, f"gpu{number:05}.json").write_text(text)
        run = measure([GPUMEND, "fleet", folder], (1,))
    print(f"{count:,} snapshots: {run.seconds:.1f} s in {run.megabytes:.0f} MB")
    return run


if __name__ == "__main__":
    before, large, after = map(summarise, (1000, 10_000, 1000))
    ratio = 2 * large.seconds / (before.seconds + after.seconds)
    print(f"{ratio:.1f} times as long")
    sys.exit(ratio > 12)
