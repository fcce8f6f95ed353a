"""Builds stand-ins for NVIDIA's driver, ZLUDA and the HIP SDK, with MinGW or for Linux."""

import hashlib
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from tests.conftest import program, run, wheels, write_tree

RIG = Path(__file__).parent
DLLS = [f"{n}64_{v}.dll" for n in ("cublas", "cublasLt") for v in (11, 12)]
DLLS += ["cusparse64_12.dll", "cufft64_11.dll", "cudnn64_9.dll"]
SONAMES = ["libcublas.so.12", "libcublasLt.so.12", "libcusparse.so.12", "libcufft.so.11"]
HIP_INFO = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
  while (getenv("HIP_HANGS")) sleep(1);
  char path[999];
  FILE *file = fopen(strcat(strcpy(path, words[0]), ".txt"), "r");
  for (int c; (c = fgetc(file)) != EOF;) putchar(c);
}"""


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def compile_to(path, source, *flags):
    """For Windows, if the name ends as a Windows binary's does."""
    for_windows = path.suffix.lower() in (".dll", ".exe", ".pyd")
    is_library = path.suffix.lower() in (".dll", ".pyd") or ".so" in path.name
    compiler = program("x86_64-w64-mingw32-gcc" if for_windows else "gcc")
    path.parent.mkdir(parents=True, exist_ok=True)
    shared = ["-shared", "-fPIC"] * is_library
    run(
        compiler,
        "-w",
        "-s",
        *shared,
        "-x",
        "c",
        "-",
        "-x",
        "none",
        "-o",
        path,
        *flags,
        input=source,
    )
    return path


@cache
def built(name, source, *flags):
    key = hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:12]
    return compile_to(Path(_scratch().name, key, name), source, *flags)


def driver(name, card, capability=(8, 6), forced=0, cuda=13000, flags=()):
    cards = f'-DCARDS={{"{card}",{capability[0]},{capability[1]},16,1}},'
    defines = [
        "-DNO_KERNEL",
        "-DCOMPUTE",
        '-DVERSION="581.29"',
        f"-DCUDA={cuda}",
        f"-DFORCED={forced}",
    ]
    return built(name, f'#include "{RIG}/driver.c"', cards, *defines, *flags, "-lm")


def libraries(name):
    headers = [f"-I{folder}" for folder in wheels("tf222").glob("nvidia/*/include")]
    return built(name, f'#include "{RIG}/zluda/libraries.c"', *headers, "-lm")


def cuda_program(name):
    is_exe = name.endswith(".exe")
    needs = ("nvcuda.dll", "cublas64_12.dll") if is_exe else ("libcuda.so.1", "libcublas.so.12")
    folder = zluda_folder("windows" if is_exe else "linux")
    flags = [f"-L{folder}", *(f"-l:{need}" for need in needs)]
    return built(name, f'#include "{RIG}/zluda/program.c"', *flags)


@cache
def zluda_folder(system):
    folder, card = Path(_scratch().name, system, "zluda"), "AMD Radeon RX 9060 XT [ZLUDA]"
    (folder / "trace").mkdir(parents=True, exist_ok=True)  # a test that skipped may have begun it
    if system == "windows":
        shutil.copy(driver("nvcuda.dll", card), folder)
        shutil.copy(built("zluda.exe", f'#include "{RIG}/zluda/launcher.c"', "-municode"), folder)
        for name in (*DLLS, "trace/cublas64_12.dll"):
            shutil.copy(libraries("cublas64_12.dll"), folder / name)
    else:
        shutil.copy(driver("libnvcuda.so", card), folder)
        shutil.copy(libraries("libcublas.so"), folder)
        for name in (*SONAMES, "libcudnn.so.9"):
            (folder / name).symlink_to("libcublas.so")
        (folder / "libcuda.so.1").symlink_to("libnvcuda.so")
        (folder / "trace/libcuda.so.1").symlink_to("../libnvcuda.so")
        shutil.copy(
            built("zluda_ld.so", "unsigned la_version(unsigned v) { return v; }"),
            folder / "zluda_ld",
        )
    return folder


def archive(folder, into):
    """Its path and its hash. `into` ends in .zip or .tar.gz."""
    if into.suffix == ".zip":
        shutil.make_archive(into.with_suffix(""), "zip", folder.parent, folder.name)
    else:
        with tarfile.open(into, "w:gz") as tar:
            tar.add(folder, folder.name)
    return into, sha256(into)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def hip_info(*devices):
    """Each is a name, a gfx target and a bus. The layout is that of hipInfo.cpp."""
    text = ""
    for number, (name, target, bus) in enumerate(devices):
        fields = {"device#": number, "Name:": name, "pciBusID:": bus, "pciDeviceID:": 0}
        fields |= {"totalGlobalMem:": "15.92 GB", "gcnArchName:": f"{target}:xnack-"}
        fields |= {"peers:": "", "non-peers:": f"device#{number} "}
        text += "-" * 80 + "\n" + "".join(f"{key:<34}{value}\n" for key, value in fields.items())
    return text


def hip_sdk(root, devices, targets=("gfx1200",), libraries=("rocblas", "hipblaslt", "rocsparse")):
    files = {f"bin/{name}.dll": "" for name in libraries}
    files |= {f"bin/rocblas/library/TensileLibrary_lazy_{target}.dat": "" for target in targets}
    write_tree(root, {**files, "bin/hipInfo.exe.txt": hip_info(*devices)})
    shutil.copy(built("hipInfo.exe", HIP_INFO), root / "bin")


@cache
def fatbin(*codes):
    """What the real nvcc makes of one kernel."""
    folder = Path(tempfile.mkdtemp(dir=_scratch().name))
    (folder / "k.cu").write_text("__global__ void k(float *x) { *x = 1; }")
    flags = [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in codes]
    run(wheels("tools") / "nvidia/cu13/bin/nvcc", "-fatbin", *flags, "k.cu", cwd=folder)
    return (folder / "k.fatbin").read_bytes()


def holding(code):
    """C for a section of GPU code, under the name that MSVC's linker leaves it."""
    values = ",".join(map(str, code))
    return f'__attribute__((section(".nv_fatb"))) const char code[] = {{{values}}};\n'
