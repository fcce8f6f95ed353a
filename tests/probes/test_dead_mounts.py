"""A mount that never answers costs the facts on it, and nothing else."""

import json
import os
import random
import shlex
import sys
from pathlib import Path

import pytest

from gpumend.binaries import mounts
from gpumend.binaries.elf import read_linkage
from gpumend.probes.reader import Reader
from tests.conftest import lacking
from tests.rig.staging import script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's mount table")

# Variables are set once Python runs: with some of these, no Python would start at all.
CHECK = """
import json, os, sys
import gpumend
results = {}
for name, (variables, python) in json.loads(sys.argv[1]).items():
    before = dict(os.environ)
    os.environ.update({key: os.path.expandvars(value) for key, value in variables.items()})
    results[name] = json.loads(gpumend.to_json(gpumend.check(timeout=2, python=python)))
    os.environ.clear()
    os.environ.update(before)
print("RESULTS", json.dumps(results))
"""
MANY = ":".join(f"/nfs/{number}/bin" for number in range(300))
# The variables, --python, and the verdict: unknown where the user's own Python would hang too.
WAYS = {
    "PATH": ({"PATH": f"$PATH:{MANY}"}, None, "ready"),
    "CUDA_HOME": ({"CUDA_HOME": "/nfs/cuda"}, None, "ready"),
    "ROCM_PATH": ({"ROCM_PATH": "/nfs"}, None, "ready"),
    "HOME": ({"HOME": "/nfs/home"}, None, "ready"),
    "link": ({"CUDA_HOME": "/srv/first/cuda"}, None, "ready"),
    "LD_LIBRARY_PATH": ({"LD_LIBRARY_PATH": MANY}, None, "unknown"),
    "LD_PRELOAD": ({"LD_PRELOAD": "/nfs/liba.so"}, None, "unknown"),
    "PYTHONPATH": ({"PYTHONPATH": MANY}, None, "unknown"),
    "VIRTUAL_ENV": ({"VIRTUAL_ENV": "/nfs/env"}, None, "unknown"),
    "--python": ({}, "/nfs/env/bin/python", "unknown"),
}


def machine(kind, folder, setup=""):
    if "fuse" not in Path("/proc/filesystems").read_text():
        lacking("needs a kernel with FUSE")
    return {
        "gpus": ["rtx4090"],
        "driver": "580.95.05",
        "env": "torch-cu130",
        "setup": f"{setup}\n{sys.executable} $RIG/dead_mount.py {kind} {folder}",
    }


@pytest.fixture(scope="module")
def reports():
    ways = json.dumps({name: way[:2] for name, way in WAYS.items()})
    links = "ln -s second /srv/first; ln -s ../nfs/tools /srv/second"
    command = f"$TEST_PYTHON -c {shlex.quote(CHECK)} {shlex.quote(ways)}"
    said = script(machine("stuck", "/nfs", links), command, timeout=90)
    return json.loads(said.partition("RESULTS")[2])


@pytest.mark.parametrize("name", WAYS)
def test_a_dead_mount_is_named_and_the_rest_is_judged(reports, name):
    report, verdict = reports[name], WAYS[name][2]
    assert report["verdict"] == verdict, report
    assert {gap["subject"] for gap in report["gaps"] if gap["hung"]} == {"/nfs"}
    assert {finding["id"] for finding in report["findings"]} <= {"fact.unreadable"}
    chain = {link["id"]: link for link in report["chain"]}
    assert "starts" in chain["driver"]["summary"]
    assert ("torch" in chain["framework"]["summary"]) == (name not in ("VIRTUAL_ENV", "--python"))


@pytest.mark.parametrize("kind", ["silent", "stuck"])
def test_the_command_ends(kind):
    script(
        machine(kind, "/opt/cuda-12"),
        """
        ends 0 "this mount did not answer within 1 s" timeout 30 /tmp/gpumend check --timeout 2
        """,
    )


def test_a_dead_pth_entry_and_a_true_fault():
    setup = 'echo /nfs/project >$SITE/project.pth; rm "$SITE"/nvidia/cudnn/lib/libcudnn.so.9'
    said = script(
        machine("stuck", "/nfs", setup),
        'ends 1 "waiting for the mount /nfs" timeout 30 /tmp/gpumend check --timeout 4',
    )
    assert "library.missing" in said
    assert "/nfs: this mount did not answer" in said


def test_a_dead_current_folder_and_home():
    script(
        {**machine("silent", "/nfs"), "root": True},
        """
        HOME=/nfs ends 0 "/nfs: this mount did not" timeout 30 /tmp/gpumend check --timeout 2
        mkdir -p /work-here; cd /work-here
        $TEST_PYTHON $RIG/dead_mount.py stuck /work-here
        ends 0 "/work-here: this mount did not" timeout 30 /tmp/gpumend check --timeout 2
        """,
    )


@pytest.fixture
def watch(monkeypatch):
    """Has a real local folder taken for a network's."""

    def start(folder, timeout=10):
        monkeypatch.setattr(mounts, "_read_table", lambda: {str(folder): False})
        mounts.MOUNTS.begin(timeout, lambda _: None)

    yield start
    mounts.MOUNTS.begin(10, lambda _: None)


def test_a_healthy_mount_reads_the_same(watch):
    program = os.path.realpath(sys.executable)
    folder, reader = os.path.dirname(program), Reader()
    direct = read_linkage(program), reader.names(folder), reader.data(program, 100_000)
    watch(folder)
    assert mounts.MOUNTS.watched(program) == folder
    assert (read_linkage(program), reader.names(folder), reader.data(program, 100_000)) == direct
    assert reader.is_absent(f"{folder}/nothing")
    assert not reader.all_gaps()


def test_a_mount_that_dies_later_is_waited_for_once(watch, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    watch(tmp_path, timeout=2)
    reader = Reader()
    with pytest.raises(mounts.Stalled):
        reader.call(os.open, str(tmp_path / "pipe"), os.O_RDONLY)
    assert not reader.is_absent(str(tmp_path / "nothing"))
    assert [(gap.subject, gap.hung) for gap in reader.gaps] == [(str(tmp_path), True)]
    os.close(os.open(tmp_path / "pipe", os.O_WRONLY))


@pytest.mark.parametrize("seed", range(5))
def test_no_link_leads_into_a_mount_unseen(watch, tmp_path, seed):
    chance, names = random.Random(seed), ["a", "b", "mount", "x", "y", "z", "..", "."]

    def path():
        return "/".join(chance.choices(names, k=chance.randint(1, 4)))

    for folder in ("a/b", "a/mount", "mount/a"):
        (tmp_path / folder).mkdir(parents=True)
    for link in ("x", "y", "a/x", "a/z", "a/b/y"):
        (tmp_path / link).symlink_to(chance.choice(["", f"{tmp_path}/"]) + path())
    watch(tmp_path / "mount")
    for given in (f"{tmp_path}/{path()}" for _ in range(500)):
        seen = mounts.MOUNTS.watched(given)
        if os.path.exists(given) and Path(given).resolve().is_relative_to(tmp_path / "mount"):
            assert seen == str(tmp_path / "mount"), given


def test_the_mount_table():
    text = (
        "1 0 0:1 / / rw - nfs4 server:/root rw\n"
        "2 1 8:1 / /data rw shared:1 - ext4 /dev/sda1 rw\n"
        "3 1 0:2 / /my\\040share rw shared:2 master:3 - cifs //server/share rw\n"
        "4 1 0:3 / /net rw - autofs -hosts rw,fd=7,indirect\n"
        "5 1 0:4 / /proc/sys/fs/binfmt_misc rw - autofs systemd-1 rw,direct\n"
        "6 1 0:5 / /scratch rw - never-heard-of  rw\n"
    )
    assert mounts.parse_table(text) == {"/my share": False, "/net": True, "/scratch": False}
    chance = random.Random(0)
    for _ in range(500):
        damaged = "".join(c for c in text if chance.random() > 0.05)
        assert "/" not in mounts.parse_table(damaged)
