"""Every read of the examined machine goes through the reader, and their number grows linearly."""

import ast
import os
import re
import sys
from fnmatch import fnmatch

import pytest

from gpumend.binaries.mounts import MOUNTS
from gpumend.probes.collect import collect
from gpumend.probes.reader import Reader
from gpumend.probes.toolkits import read_toolkits
from tests.conftest import ROOT, wheels

SOURCE = ROOT / "src/gpumend"
TOUCHES = re.compile(
    r"open|io\.(open|FileIO)|slashes\.realpath|shutil\.(which|disk_usage)|(glob|pathlib)\.\w+|Path"
    r"|os\.(l?stat|statvfs|listdir|scandir|f?walk|access|readlink|open)"
    r"|os\.path\.(l?exists|is(dir|file|link|mount)|realpath|samefile|get(size|[amc]time))"
)
EXEMPT = (
    "binaries/files.py",  # the reader itself
    "binaries/mounts.py",
    "probes/reader.py",
    # These are no probes. They change or watch the running machine, or run in the user's Python.
    "programs/*/*worker.py",
    "programs/*/zluda*",
    "systems/*/repairs.py",
    "systems/linux/clients.py",
    "systems/windows/console_process.py",
)


def touches(text):
    tree = ast.parse(text)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    handed_over = {c.args[0] for c in calls if c.args and ast.unparse(c.func).endswith(".call")}
    # A function of the file's own that the reader calls is given a path below the root.
    called = set(map(ast.unparse, handed_over))
    tree.body = [node for node in tree.body if getattr(node, "name", None) not in called]
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Name | ast.Attribute) and node not in handed_over:
            names = [ast.unparse(node)]
        yield from (f"{node.lineno}: {name}" for name in names if TOUCHES.fullmatch(name))


def test_no_probe_goes_past_the_reader():
    folders = "probes", "binaries", "programs", "vendors", "systems"
    files = [path for folder in folders for path in (SOURCE / folder).rglob("*.py")]
    found = [
        f"{path}:{touch}"
        for path in files
        if not any(fnmatch(path.relative_to(SOURCE).as_posix(), pattern) for pattern in EXEMPT)
        for touch in touches(path.read_text())
    ]
    assert not found, "use the Reader, or `reader.call(os.FUNCTION, path)`"


@pytest.mark.parametrize(
    "line", ["open(p)", "filter(os.path.isdir, ps)", "from os import listdir", "shutil.which(p)"]
)
def test_a_way_past_it_is_seen(line):
    assert list(touches(line))


def test_the_root_holds_for_links_and_programs(tmp_path):
    (tmp_path / "tools/cuda-12.4/bin").mkdir(parents=True)
    (tmp_path / "tools/cuda-12.4/bin/nvcc").touch(0o755)
    (tmp_path / "bin").symlink_to("tools/cuda-12.4/bin")
    [toolkit] = read_toolkits(Reader(str(tmp_path)), {"PATH": "/bin"}, None)
    assert (toolkit.root, toolkit.selected_by) == ("/tools/cuda-12.4", "PATH")


@pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux environment")
@pytest.mark.parametrize("variable", ["PYTHONPATH", "PATH", "LD_LIBRARY_PATH"])
def test_reads_grow_linearly_with_a_search_path(variable, tmp_path, monkeypatch):
    python = str(wheels("torch-cu130").parents[2] / "bin/python")
    folders = [str(tmp_path / str(number)) for number in range(200)]
    for folder in folders:
        os.mkdir(folder)
    reads, call = [], MOUNTS.call

    def counted(function, path, *arguments):
        reads.append(path.startswith(str(tmp_path)))
        return call(function, path, *arguments)

    def count(number):
        reads.clear()
        collect(python, 10, print, {variable: ":".join(folders[:number])})
        return sum(reads)

    monkeypatch.setattr(MOUNTS, "call", counted)
    assert 200 <= count(200) <= 10.5 * count(20)
