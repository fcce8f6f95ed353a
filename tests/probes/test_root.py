"""A machine in a folder is examined like a running one, and nothing outside the folder is read."""

import json
import os
import shutil
import sys

import pytest

from gpumend.probes.collect import collect
from gpumend.probes.reader import Reader
from tests.conftest import run, write_tree

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux machine")

SITE = "/srv/env/lib/python3.11/site-packages"
FILES = {
    "/usr/lib/os-release": 'PRETTY_NAME="Tiny Linux 1"\nID=tiny',
    "/proc/sys/kernel/osrelease": "6.1.0-tiny",
    "/proc/modules": "nvidia 1 0\nnvidia_uvm 1 0",
    "/sys/bus/pci/devices/0000:01:00.0/uevent": "PCI_CLASS=30000\nPCI_ID=10DE:2684",
    "/usr/local/cuda-12.4/version.txt": "CUDA Version 12.4.1",
    "/usr/lib/python3.11/os.py": "",
    "/usr/bin/python3.11": "#!",
    "/srv/env/pyvenv.cfg": "home = /usr/bin",
    f"{SITE}/numpy-2.1.0.dist-info/METADATA": "Name: numpy",
    f"{SITE}/cupy/__init__.py": "",
    f"{SITE}/torch/__init__.py": "",
    f"{SITE}/torch/version.py": "__version__ = '2.5.1+cu124'\ncuda = '12.4'",
    f"{SITE}/torch-2.5.1.dist-info/RECORD": "torch/version.py,,1\ntorch/lib/libtorch.so,,99999999",
}
LINKS = {
    "etc/os-release": "/usr/lib/os-release",
    "usr/local/cuda": "/usr/local/cuda-12.4",
    "srv/env/bin/python": "/usr/bin/python3.11",
    "usr/lib64/libcuda.so.1": "/usr/lib64/libcuda.so.550.54",
}
LIBRARIES = (
    "usr/lib64/libcuda.so.550.54",
    f"{SITE[1:]}/torch/lib/libtorch.so",
    f"{SITE[1:]}/torch/_C.cpython-311-x86_64-linux-gnu.so",
)
# It prints each path that an examination touches, and each program that it starts.
WATCH = """
import json, os, sys
from gpumend.probes.collect import collect

def watched(function):
    def call(path, *arguments, **options):
        touched.append(str(path))
        return function(path, *arguments, **options)
    return call

def audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "subprocess.Popen"):
        touched.append(str(arguments[0]))

collect("/srv/env", 10, print, root=sys.argv[1])  # so that all is imported
touched = []
from gpumend.binaries import files
os.stat, os.lstat, os.readlink, os.access, os.statvfs = map(
    watched, (os.stat, os.lstat, os.readlink, os.access, os.statvfs)
)
files._ON_THE_LINK_ITSELF = os.lstat, os.readlink
sys.addaudithook(audit)
collect("/srv/env", 10, print, root=sys.argv[1])
print(json.dumps(touched))
"""


@pytest.fixture
def root(tmp_path):
    write_tree(tmp_path, FILES)
    (tmp_path / "usr/bin/python3.11").chmod(0o755)
    for name in (*LINKS, *LIBRARIES):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    for name, target in LINKS.items():
        (tmp_path / name).symlink_to(target)
    with open("/proc/self/maps") as maps:  # any small library will do
        loader = next(line.split()[-1] for line in maps if "/ld-" in line)
    for name in LIBRARIES:
        shutil.copy(loader, tmp_path / name)
    return str(tmp_path)


def test_a_machine_is_collected_from_a_folder(root):
    facts = collect("/srv/env", 10, print, root=root)
    assert (facts.host.distribution, facts.host.kernel) == ("Tiny Linux 1", "6.1.0-tiny")
    assert [gpu.name for gpu in facts.gpus] == ["GeForce RTX 4090"]
    assert facts.kernel.module("nvidia").loaded
    assert [(t.root, t.version) for t in facts.toolkits] == [("/usr/local/cuda", "12.4")]
    environment = facts.environment
    assert (environment.python, environment.broken) == ("/srv/env/bin/python", None)
    assert (facts.frameworks[0].name, facts.frameworks[0].version) == ("torch", "2.5.1+cu124")
    assert root not in repr(facts)


def test_its_driver_is_found_and_not_started(root):
    facts = collect("/srv/env", 10, print, root=root)
    assert (facts.cuda.library.version, facts.cuda.answer) == ("550.54", None)
    reason = "it was not started, because it is not the running machine's"
    assert reason in [gap.reason for gap in facts.gaps]


def test_nothing_outside_it_is_touched(root):
    touched = json.loads(run(sys.executable, "-c", WATCH, root).stdout)
    assert f"{root}/usr/lib/os-release" in touched
    own = (root, "/proc/self/mountinfo")  # gpumend's own mount table tells which folders may hang
    outside = {path for path in touched if not path.startswith(own) and not root.startswith(path)}
    assert not outside


@pytest.mark.parametrize("target", ["{outside}", "../outside", "/../outside", "a/../../outside"])
def test_no_link_leads_out_of_it(tmp_path, target):
    write_tree(tmp_path, {"outside": "the host's", "root/outside": "its own", "root/a/b": ""})
    (tmp_path / "root/link").symlink_to(target.format(outside=tmp_path / "outside"))
    expected = None if target == "{outside}" else "its own"
    assert Reader(str(tmp_path / "root")).text("/link") == expected


def test_a_loop_of_links_is_absent(tmp_path):
    os.symlink("/loop", tmp_path / "loop")
    reader = Reader(str(tmp_path))
    assert (reader.is_absent("/loop"), reader.is_link("/loop"), reader.gaps) == (True, True, [])
