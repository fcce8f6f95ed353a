"""Packages that have lost files, in a real Windows Python under Wine."""

import os
import shutil

from tests.rig.wine import cuda_torch


def test_a_replaced_dll_is_whole_and_a_lost_one_is_not(wine, tmp_path):
    wine.with_nvidia()
    lib = cuda_torch(site := wine.venv(tmp_path / "env"), "sm_86")
    engines = shutil.copy(lib / "cublas64_12.dll", lib / "cudnn_engines_precompiled64_9.dll")
    # As after ZLUDA's staging, every DLL is smaller than the one that was installed.
    record = "".join(f"torch/lib/{path.name},,900000000\r\n" for path in lib.iterdir())
    (site / "torch-2.7.0+cu128.dist-info/RECORD").write_text(record)
    assert wine.json("check", "--python", "env")["findings"] == []
    os.remove(engines)
    (finding,) = wine.json("check", "--python", "env")["findings"]
    assert (finding["id"], finding["severity"]) == ("package.incomplete", "error")
    assert "torch==2.7.0+cu128" in finding["steps"][0]["command"]
