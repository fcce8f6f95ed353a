"""The readers against readelf and cuobjdump, and the search against the real loader."""

import json
import os
import re
import sys
from collections import Counter

import pytest

from gpumend.binaries.device_code import read_code
from gpumend.binaries.elf import read_linkage
from gpumend.binaries.symbols import imported_symbols
from tests.conftest import ROOT, cuda_tool, each, program, run, wheels
from tests.machines.test_machines import CASES, staged

MAIN = {
    "torch-cu130": "torch/lib/libtorch_cuda.so",
    "tf212": "tensorflow/libtensorflow_cc.so.2",
    "tf222": "tensorflow/libtensorflow_cc.so.2",
    "tf012": "tensorflow/python/_pywrap_tensorflow.so",
    "jax": "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
    "onnxruntime": "onnxruntime/capi/libonnxruntime_providers_cuda.so",
    "cupy": "cupy/cuda/thrust.cpython-311-x86_64-linux-gnu.so",
}


@pytest.mark.parametrize("env", [*MAIN, "tf-rocm"])
def test_every_library_reads_as_readelf_prints_it(env):
    paths = [p for p in wheels(env).rglob("*.so*") if re.search(r"\.so[.0-9]*$", p.name)]
    assert paths
    for path in paths:
        printed = run(program("readelf"), "-dlW", path).stdout

        def tag(name, printed=printed):
            return re.findall(rf"\({name}\).*\[(.*)\]", printed)

        linkage = read_linkage(str(path))
        assert list(linkage.needed) == tag("NEEDED"), path
        assert [linkage.soname] == (tag("SONAME") or [None]), path
        assert ":".join(linkage.rpath) == "".join(tag("RPATH")), path
        assert ":".join(linkage.runpath or ()) == "".join(tag("RUNPATH")), path
        assert linkage.executable_stack == (not re.search(r"GNU_STACK.* RW? ", printed)), path


@pytest.mark.parametrize("env", each(MAIN, but=["tf212", "tf222"]))
def test_symbols_and_their_versions(env):
    path = wheels(env) / MAIN[env]
    printed = run(program("readelf"), "--dyn-syms", "-VW", path).stdout
    assert imported_symbols(str(path)) == re.findall(r"GLOBAL +\w+ +UND ([^@\s]+)", printed)
    needs = printed.partition("Version needs section")[2]
    versions = [version for _, version in read_linkage(str(path)).versions_needed]
    assert versions == re.findall(r"Name: (\S+) +Flags: none", needs)


@pytest.mark.parametrize("env", each(MAIN, but=["torch-cu130", "tf222"]))
def test_code_is_what_cuobjdump_lists(env):
    path = wheels(env) / MAIN[env]
    older = wheels("tools") / "triton/backends/nvidia/bin/cuobjdump"
    printed = run(
        older if env in ("tf012", "tf212") else cuda_tool("cuobjdump"), "-lelf", "-lptx", path
    ).stdout
    theirs = Counter(
        f"{'compute' if kind == 'ptx' else 'sm'}_{arch}"
        for arch, kind in re.findall(r"sm_([0-9]+a?)f?\.(cubin|ptx)$", printed, re.M)
    )
    ours = Counter()
    for group in read_code(str(path)):
        for target in group.targets:
            ours[target.removesuffix("f")] += group.count  # cuobjdump's names drop the f
    assert ours
    assert ours == theirs


# The last of each is a library that the framework opens by name, in its own way.
MACHINES = {
    "rtx4090": ("torch", "libnvJitLink.so.13"),
    "namesakes-lose-to-rpath": ("torch", "libcudnn.so.9"),
    "cudnn-from-the-system": ("torch", "libcudnn_graph.so.9"),
    "tensorflow-through-the-cache": ("tensorflow", "libcusolver.so.11"),
    "tensorflow-and-cuda": ("tensorflow", "libcusolver.so.11"),
    "jax": ("jax", "libcufft.so.11"),
    "onnxruntime": ("onnxruntime", "libcublasLt.so.13"),
    "cupy": ("cupy", "libnvrtc.so.12"),
}


@pytest.mark.parametrize("name", each(MACHINES, but=["rtx4090", "tensorflow-through-the-cache"]))
def test_the_real_loader_maps_the_files_that_we_predict(name):
    framework, opened = MACHINES[name]
    script = f"""
        python {ROOT}/tests/rig/start_framework.py {framework} --maps maps >/dev/null 2>&1
        {sys.executable} -I - <<'END'
# `gpumend snapshot` would give the folders aliases.
from gpumend.share import file
from gpumend.share.record import examine_here
file.write(examine_here(None, 60, lambda _: None), "snapshot.json")
END
        python - <<'END'
import json, os
facts = json.load(open("snapshot.json"))["facts"]["environment"]["frameworks"][0]
libraries = [x for x in facts["libraries"] if x["path"]]
predicted = [(x["soname"], x["need"], os.path.realpath(x["path"])) for x in libraries]
print(json.dumps([predicted, [line.split()[-1] for line in open("maps")]]))
END
    """
    assert CASES[name]["expect"] == "ready"
    done = staged(name, "/bin/bash", "-c", script)
    predicted, mapped = json.loads(done.stdout)
    names = {os.path.basename(path) for path in mapped}
    confirmed = {soname for soname, _, path in predicted if path in mapped}
    assert opened in confirmed
    for soname, _, path in predicted:
        assert soname in confirmed or os.path.basename(path) not in names, f"another {soname}"
    # What is left waits for the first kernel, which never runs here.
    lazy = r"libcudnn|libtorch_cuda_linalg|libcu(solver|sparse|fft|rand)|libnvJitLink|libz\."
    assert [
        soname for soname, *_ in predicted if soname not in confirmed and not re.match(lazy, soname)
    ] == []
    gpu_libraries = {path for path in mapped if "/nvidia/" in path and ".so" in path}
    assert {
        os.path.basename(p) for p in gpu_libraries - {path for *_, path in predicted}
    } <= UNFOLLOWED


# Opened by name from inside other NVIDIA libraries, from their own folder.
UNFOLLOWED = {"libnvrtc-builtins.so.12.9", "libcudnn_engines_precompiled.so.9"}
