import re
import shutil
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpumend
from gpumend.binaries import device_code, pe
from gpumend.binaries.source import Malformed, open_source
from gpumend.vendors.amd.hip import parse_hip_info
from tests.conftest import cuda_tool, lacking, program, run
from tests.rig import prepare, stand_ins
from tests.rig.wine import FILES


def real(*patterns):
    if not prepare.is_prepared("windows"):
        lacking("needs the real Windows wheels: scripts/test --wheels, with Wine and micromamba")
    return [path for pattern in patterns for path in FILES.glob(pattern)]


def test_imports_agree_with_llvm():
    paths = real("cupy/**/cuda/**/*.pyd", "onnxruntime/**/*.dll", "torch/**/c10.dll")
    assert len(paths) > 20
    for path in paths:
        told = run(program("llvm-readobj-19"), "--coff-imports", path).stdout
        assert list(pe.read_image(str(path)).needed) == re.findall(
            r"(?m)^Import {\n  Name: (\S+)", told
        )


def test_fatbins_agree_with_cuobjdump(tmp_path):
    """It reads no Windows binary here, so objcopy moves the section into an ELF file."""
    for path in real("cupy/**/curand64_10.dll", "cupy/**/cub.*.pyd"):
        raw, moved = tmp_path / "raw", tmp_path / "moved.o"
        run(program("x86_64-w64-mingw32-objcopy"), "-O", "binary", "-j", ".nv_fatb", path, raw)
        run(
            "objcopy", "-Ibinary", "-Oelf64-x86-64", "--rename-section=.data=.nv_fatbin", raw, moved
        )
        told = run(cuda_tool("cuobjdump"), "-lelf", moved).stdout
        groups = device_code.read_code(str(path))
        found = {target for group in groups for target in group.targets if "sm_" in target}
        assert {re.sub("[af]$", "", t) for t in found} == set(re.findall(r"sm_\d+", told)) != set()


def test_version_and_linker():
    [runtime] = real("python/msvcp140.dll")
    [record] = real("python/conda-meta/vc14_runtime-*")
    assert pe.read_version(str(runtime)).startswith(record.name.split("-")[1][:5])


def cuda_program(folder, *codes, calls=(), delayed=None):
    """`calls` are pairs of a DLL and its function."""
    needs = [stand_ins.built(dll, f"int {name}(void) {{ return 0; }}") for dll, name in calls]
    flags = list(needs)
    if delayed:
        clang = [program("clang-19"), "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-w"]
        shutil.copy(stand_ins.built(delayed[0], f"int {delayed[1]}(void) {{ return 0; }}"), folder)
        (folder / "a.c").write_text(
            f"int {delayed[1]}(void); int main() {{ return {delayed[1]}(); }}"
        )
        gcc = run("x86_64-w64-mingw32-gcc", "-print-libgcc-file-name").stdout.rpartition("/")[0]
        late = [delayed[0], f"-Wl,-delayload={delayed[0]}", f"-L{gcc}"]
        run(*clang, "a.c", *late, "-o", "app.exe", cwd=folder)
        (folder / delayed[0]).unlink()
        return folder / "app.exe"
    source = stand_ins.holding(stand_ins.fatbin(*codes)) if codes else ""
    source += "int main() { " + "".join(f"{name}();" for _, name in calls) + " }"
    return stand_ins.compile_to(folder / "app.exe", source, *flags)


@pytest.mark.parametrize(
    ("codes", "calls", "runs", "text"),
    [
        (("sm_86", "compute_86"), [("cublas64_12.dll", "cublasSgemm_v2")], "jit", ""),
        (("sm_86",), [], "no", "no PTX"),
        ((), [("cudnn64_9.dll", "cudnnCreate")], "no", "no MIOpen"),
        ((), [("cusolver64_11.dll", "cusolverDnCreate")], "no", "cuSOLVER"),
        ((), [("nvinfer_10.dll", "createInferRuntime_INTERNAL")], "no", "TensorRT"),
        ((), [("libnccl.dll", "ncclAllReduce")], "no", "NCCL"),
        ((), [("nvrtc64_120_0.dll", "nvrtcCreateProgram")], "partly", "NVRTC"),
        ((), [("cusparse64_12.dll", "cusparseSpMV")], "no", "does not implement cusparseSpMV"),
        ((), [("cusparse64_12.dll", "cusparseSpMM")], "jit", ""),
        ((), [], "no-gpu-code", ""),
    ],
)
def test_what_zluda_lacks_shows_beforehand(tmp_path, codes, calls, runs, text):
    fit = gpumend.inspect(cuda_program(tmp_path, *codes, calls=calls), zluda=True).zluda
    assert fit.runs == runs
    assert text in " ".join(finding.summary for finding in fit.findings)


def test_a_delayed_import_may_never_be_needed(tmp_path):
    found = gpumend.inspect(
        cuda_program(tmp_path, delayed=("cufft64_11.dll", "cufftPlan1d")), zluda=True
    )
    assert (found.binaries[0].delayed, found.binaries[0].calls) == (
        ("cufft64_11.dll",),
        ("cufftPlan1d",),
    )
    assert (found.needs[0].need, found.zluda.runs) == ("opened", "partly")


def test_a_linux_program_is_judged_too(tmp_path):
    library = stand_ins.compile_to(
        tmp_path / "libnccl.so.2", "int ncclGroupEnd() {}", "-Wl,-soname,libnccl.so.2"
    )
    app = stand_ins.compile_to(tmp_path / "app", "int main() { ncclGroupEnd(); }", library)
    assert "NCCL" in gpumend.inspect(app, zluda=True).zluda.findings[0].summary


@given(
    st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 2**32 - 1)), max_size=4),
    st.integers(0, 20000),
)
def test_damage_is_only_ever_malformed(tmp_path, changes, size):
    data = bytearray(stand_ins.built("plain.dll", "int f(void) { return puts(0); }").read_bytes())
    for offset, value in changes:
        struct.pack_into("<I", data, offset, value)
    (path := tmp_path / "a.dll").write_bytes(data[:size] if size < 5000 else data)
    try:
        with open_source(str(path)) as source:
            found = (pe.image(source), pe.imported_functions(source), pe.sections(source))
    except Malformed as error:
        found = str(error)
    assert found


@given(
    st.lists(st.tuples(st.sampled_from(["gfx1200", "gfx90c"]), st.integers(0, 255)), max_size=4),
    st.text(),
)
def test_hipinfo(devices, noise):
    text = stand_ins.hip_info(*(("AMD Radeon", *device) for device in devices)).replace(
        "\n", "\r\n"
    )
    found = [(device.arch, device.slot) for device in parse_hip_info(text)]
    assert found == [(target, f"0000:{bus:02x}:00.0") for target, bus in devices]
    assert len(parse_hip_info(text + noise)) >= len(devices)
