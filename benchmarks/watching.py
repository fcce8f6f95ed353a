"""monitor against nvitop, and its memory over a long run: python -m benchmarks.watching.

Needs root. Both draw on a pseudo-terminal of 120 by 40, on a staged machine with two cards whose
load changes. Exits with 1 below a target.
"""

from __future__ import annotations

import compileall
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

BIN = Path(sys.executable).parent
MACHINE = {
    "gpus": ["rtx4090", "rtx4090"],
    "driver": "580.95.05",
    "env": "empty",
    "quirks": ["COMPUTE"],
}
SECONDS, SAMPLES = 60, 100_000


def family(pid: int) -> list[int]:
    """The stage keeps the real /proc apart from its invented one."""
    tasks = Path(f"/.proc/{pid}/task").glob("*/children")
    return [pid, *(p for task in tasks for c in task.read_text().split() for p in family(int(c)))]


def used(pid: int) -> tuple[float, float]:
    """Seconds of CPU and resident MB, with its children's."""
    rows = [Path(f"/.proc/{p}/stat").read_text().rpartition(")")[2].split() for p in family(pid)]
    ticks = sum(int(field) for row in rows for field in row[11:15])
    pages = sum(int(row[21]) for row in rows)
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def on_a_terminal(*command: str) -> tuple[float, float]:
    """CPU seconds in all, and percent of a core once it has started."""
    pid, terminal = pty.fork()
    if not pid:
        time.sleep(0.1)
        os.execve(command[0], command, {**os.environ, "TERM": "xterm-256color"})
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    drawn, marks = b"", []
    for second in range(SECONDS):
        Path("/tmp/sensors").write_text(
            f"load {second * 37 % 100}\nused {900 + second * 99}\npid 1\n"
        )
        until = time.monotonic() + 1
        while (left := until - time.monotonic()) > 0:
            drawn += (
                os.read(terminal, 1 << 16) if select.select([terminal], [], [], left)[0] else b""
            )
        marks.append(used(pid)[0])
    os.write(terminal, b"q")
    os.close(terminal)
    os.waitpid(pid, 0)
    if b"4090" not in drawn:
        raise SystemExit(f"{command[0]} showed no card: {drawn[-500:]!r}")
    return marks[-1], 100 * (marks[-1] - marks[9]) / (SECONDS - 10)


def long_run() -> None:
    """All that the command does with a sample, without its pauses."""
    from gpumend.monitor.log import SampleLog
    from gpumend.monitor.sampler import Sampler
    from gpumend.render.dashboard import Dashboard

    dashboard, log, stream = Dashboard(), SampleLog(os.devnull), Sampler().stream(0, 10)
    for count, sample in zip(range(1, SAMPLES + 1), stream, strict=False):
        assert sample.gpus[1].state == "ok"
        log.take(sample)
        dashboard.take(sample)
        dashboard.lines(120, 40)
        if count in (SAMPLES // 10, SAMPLES):
            print(used(os.getpid())[1])


def on_the_stage() -> bool:
    ours = on_a_terminal(str(BIN / "gpumend"), "monitor", "--interval", "1")
    theirs = on_a_terminal(str(BIN / "nvitop"), "--monitor", "--interval", "1")
    for name, (total, share) in (("monitor", ours), ("nvitop", theirs)):
        print(f"{name}: {total:.2f} s of CPU in {SECONDS} s; {share:.2f}% of a core once started")
    sizes = subprocess.check_output([sys.executable, "-m", "benchmarks.watching", "long"])
    early, late = map(float, sizes.split())
    print(f"{early:.1f} MB after {SAMPLES // 10:,} samples, {late:.1f} MB after {SAMPLES:,}")
    return ours[0] <= theirs[0] and ours[1] <= theirs[1] and late <= 1.05 * early


def main() -> bool:
    compileall.compile_dir("src", quiet=1)
    stage = [sys.executable, "-m", "tests.rig.stage", json.dumps(MACHINE)]
    here = ["/usr/bin/env", "-C", str(Path.cwd()), sys.executable, "-m", "benchmarks.watching"]
    return subprocess.run([*stage, *here, "staged"]).returncode == 0


if __name__ == "__main__":
    if sys.argv[1:] == ["long"]:
        long_run()
    else:
        sys.exit(not (on_the_stage() if sys.argv[1:] else main()))
