"""ZLUDA on a staged Linux machine, and its installer against archives and servers that misbehave."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumend.measure.numerics.library_cases import case
from gpumend.model.errors import ChangeError
from gpumend.repair.zluda import download, unpack
from gpumend.zluda import copies
from tests.conftest import GPUMEND, ROOT, need_stage, run, wheels
from tests.rig import stand_ins
from tests.rig.files import serve_file
from tests.rig.staging import readable, script

ROCM = """
for name in amdhip64 rocblas hipblaslt rocsparse MIOpen; do put /opt/rocm/lib/lib$name.so ''; done
put /opt/rocm/.info/version 6.4.1
"""
DATA = bytes(range(256)) * 400
DIGEST = hashlib.sha256(DATA).hexdigest()


def test_from_install_to_check_on_linux(tmp_path):
    _, digest = stand_ins.archive(stand_ins.zluda_folder("linux"), tmp_path / "z.tar.gz")
    shutil.copy(stand_ins.cuda_program("app"), tmp_path)
    said = script(
        {"gpus": ["raphael", "rx9070xt"], "env": "empty", "setup": ROCM + readable(tmp_path)},
        f"""
        gpumend zluda install --archive /tmp/given/z.tar.gz --sha256 {digest} --yes
        gpumend zluda stage /tmp/given/app
        gpumend run --zluda -- /tmp/given/app 'a b'
        FAULT='cufft works' gpumend zluda check
        for library in cublas cublaslt cusparse cudnn; do
          FAULT="$library refuses" gpumend zluda check | grep -i "^ *$library  *unsupported"
        done
        FAULT='cusparse crash' ends 1 'cuSPARSE fails' gpumend zluda check
        rm ~/.local/share/gpumend/zluda/*/libcublas.so
        ends 1 'changed or removed' gpumend zluda check
        gpumend zluda install --archive /tmp/given/z.tar.gz --sha256 {digest} --yes
        gpumend verify --zluda
        """,
    )
    assert "is a candidate" in said
    assert "On Linux nothing is staged" in said
    assert "[a b] HIP_VISIBLE_DEVICES=1" in said
    assert "right: driver, cuBLAS, cuBLASLt, cuSPARSE, cuFFT and cuDNN" in said
    assert "cuSPARSE fails on ZLUDA" in said
    assert "has been changed or removed" in said


def test_a_run_and_verify_have_the_faulty_paths_off(tmp_path):
    _, digest = stand_ins.archive(stand_ins.zluda_folder("linux"), tmp_path / "z.tar.gz")
    (tmp_path / "switches.py").write_text(
        "import torch\nb = torch.backends\nprint('on:', b.cuda.flash_sdp_enabled(), "
        "b.cuda.mem_efficient_sdp_enabled(), b.cudnn.enabled)"
    )
    said = script(
        {
            "gpus": ["rx9070xt"],
            "env": "torch-cu130",
            "setup": ROCM.replace(" MIOpen", "") + readable(tmp_path),
        },
        f"""
        gpumend zluda install --archive /tmp/given/z.tar.gz --sha256 {digest} --yes
        ends 0 'on: False False False' gpumend run --zluda -- sh -c 'python /tmp/given/switches.py'
        ends 2 'Leave -I out' gpumend run --zluda -- python -I /tmp/given/switches.py
        ends 0 'so it is off' gpumend verify --zluda --device cpu --only attention -o v.json
        grep -q attention-math v.json
        never grep -q 'attention-flash\\|attention-efficient' v.json
        """,
    )
    assert "cuDNN cannot work on ZLUDA without MIOpen, so it is off" in said


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({}, "gpu.absent"),
        ({"gpus": ["rx580"]}, "gpu.unsupported"),
        ({"gpus": ["rx6800xt"]}, "zluda.hip-sdk"),
    ],
)
def test_a_machine_that_cannot_run_it(machine, cause):
    said = script(
        {**machine, "env": "empty"}, f"ends 1 {cause} gpumend run --zluda -- echo started"
    )
    assert f"error {cause}" in said
    assert "started" not in said


def test_the_calls_into_libtorch_work_on_the_real_one():
    library = wheels("torch-cu130") / "torch/lib/libtorch_cpu.so"
    code = f"""
import ctypes, sys, numpy
from gpumend.measure.numerics.library_cases import case
from gpumend.programs.torch import libtorch_worker as w
library, wanted = ctypes.CDLL({str(library)!r}), case("libtorch", numpy.random.default_rng(0))
assert hasattr(library, w._DEVICE_COUNT[1])
print(w.product(library, "cpu", wanted.inputs, *wanted.sizes).hex())"""
    found = np.frombuffer(bytes.fromhex(run(sys.executable, "-c", code).stdout), np.float32)
    assert (found == case("libtorch", np.random.default_rng(0)).expected.ravel()).all()


def fetch(url, path, digest=DIGEST):
    download.download(url, digest, str(path), lambda *_: None)


def test_a_download_goes_on_where_it_was_cut(tmp_path):
    with serve_file(DATA, [1000, "503", 2000]) as (url, asked):
        fetch(url, tmp_path / "a")
    assert asked == [0, 1000, 1000, 3000]
    with serve_file(DATA, [1000], ranges=False) as (url, asked):
        fetch(url, tmp_path / "b")
    for name, start in (("whole", DATA), ("foreign", b"x" * 50)):
        (tmp_path / name).write_bytes(start)
        with serve_file(DATA) as (url, asked):
            fetch(url, tmp_path / name)
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {DATA}


def zipped(*names, data=b"x"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def linked(*links):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, target in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = (
                (tarfile.SYMTYPE, target) if target else (tarfile.REGTYPE, "")
            )
            tar.addfile(entry)
    return buffer.getvalue()


GOOD = zipped("zluda/libcuda.so.1", "zluda/other")


def install(home, place, digest):
    variables = {**os.environ, "XDG_DATA_HOME": str(home / "data")}
    variables |= {f"XDG_{name}_HOME": str(home / name.lower()) for name in ("CACHE", "STATE")}
    command = [GPUMEND, "zluda", "install", "--archive", place, "--sha256", digest, "--yes"]
    return run(*command, env=variables, check=False)


@pytest.mark.parametrize(
    ("data", "steps", "digest", "message"),
    [
        (GOOD, [], "0" * 64, "has the SHA-256"),
        (GOOD, [50, 0, 0, 0, 0, 0], None, "the same command goes on where this stopped"),
        (GOOD, ["404"], None, "HTTP 404"),
        (GOOD[:-30], [], None, "neither a zip nor a tar"),
        (zipped("zluda/nvcuda.dll"), [], None, "not ZLUDA for this system"),
        (zipped("libcuda.so.1", "../left"), [], None, "would not stay inside"),
        (zipped("libcuda.so.1", "a\\..\\..\\left"), [], None, "would not stay inside"),
        (zipped("libcuda.so.1", "C:left"), [], None, "would not stay inside"),
        (linked(("libcuda.so.1", ""), ("up", "../..")), [], None, "leads to no file of its own"),
        (linked(("up", ".."), ("up/left", ""), ("libcuda.so.1", "")), [], None, "File exists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_is_left_half_installed(tmp_path, data, steps, digest, message):
    with serve_file(data, steps) as (url, _):
        done = install(tmp_path, url, digest or hashlib.sha256(data).hexdigest())
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "data").exists()
    assert not list(tmp_path.rglob("left"))


def test_a_full_disk(tmp_path):
    need_stage()
    (archive := tmp_path / "z.zip").write_bytes(zipped("libcuda.so.1", data=b"x" * (1 << 20)))
    (small := tmp_path / "small").mkdir()
    lines = f"""mount -t tmpfs -o size=256k none {small}
    {GPUMEND} zluda install --archive {archive} --sha256 {stand_ins.sha256(archive)} --yes; ls -A {small}"""
    variables = {**os.environ, "XDG_DATA_HOME": str(small), "XDG_STATE_HOME": str(tmp_path)}
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", lines], env=variables, capture_output=True, text=True
    )
    assert "it needs 1 MiB, and the disk has 0 MiB free" in done.stderr
    assert done.stdout.splitlines()[-1].startswith("from")


def test_each_file_has_its_hash_and_the_first_format_still_opens(tmp_path):
    (archive := tmp_path / "z.zip").write_bytes(GOOD)
    assert install(tmp_path, archive, stand_ins.sha256(archive)).returncode == 0
    [folder] = (tmp_path / "data/gpumend/zluda").iterdir()
    stored = ROOT / "tests/zluda/zluda-1.json"
    assert (
        json.loads((folder / copies.RECORD).read_text())["files"]
        == json.loads(stored.read_text())["files"]
    )
    shutil.copy(stored, folder / copies.RECORD)
    (folder / "other").write_text("y")
    assert copies.damaged(str(folder)) == ["other"]


@settings(max_examples=60)
@given(st.integers(0, len(GOOD) - 1), st.integers(0, 255))
def test_a_damaged_archive_is_refused_or_stays_inside(tmp_path_factory, place, byte):
    root = tmp_path_factory.mktemp("damaged")
    (root / "a").write_bytes(GOOD[:place] + bytes([byte]) + GOOD[place + 1 :])
    (root / "out").mkdir()
    try:
        files = unpack.unpack(str(root / "a"), str(root / "out"))
    except (ChangeError, OSError):
        files = []
    assert all(Path(root, "out", file.name).read_bytes() == b"x" for file in files)
    assert {path.name for path in root.iterdir()} == {"a", "out"}
