"""The values that tools print about a machine: cards, versions, packages and variables."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpumend.logs.cleaning import Window

_V = r"([0-9]{1,4}(?:\.[0-9]{1,5}){1,3})"
_DRIVER = r"([0-9]{3}\.[0-9]{1,3}(?:\.[0-9]{1,2})?)"
_GFX = r"(gfx[0-9][0-9a-f]{2,3})(?![0-9a-f])"
_BUILD = r"([0-9]{1,2}\.[0-9][\w.+]{0,50})"
_PACKAGE = (
    r"(torch(?:vision|audio)?|tensorflow(?:[-_](?:gpu|cpu|rocm|intel))?|jax(?:lib|[-_]cuda1[0-9][-_]p\w{3,5})?"
    r"|onnxruntime(?:[-_][a-z]{3,9})?|cupy(?:[-_](?:cuda|rocm)[\w-]{1,8})?|numpy)"
)
# A kind, lower-case words of which one must be in the text, and a pattern whose groups are values.
_FORMS = (
    (
        "card",
        "geforce rtx gtx tesla quadro titan",
        r"\b((?:RTX|GTX|GeForce (?:GT|MX)|Tesla|Quadro(?: RTX)?|TITAN) ?(?:PRO "
        r")?[A-Z]{0,2}[0-9]{2,4}[a-zM]?(?: ?Ti)?(?: SUPER| Ada)?)\b",
    ),
    ("card", "nvidia", r"\bNVIDIA ((?:[AHBL]|GH|GB)[0-9]{1,3}[SG]?)\b"),
    (
        "card",
        "radeon instinct",
        r"\b(Radeon(?:\(TM\))? (?:RX |AI PRO |PRO |Pro )[A-Z]?[0-9]{3,4}[MS]?(?: ?XTX?| "
        r"GRE)?|Radeon(?:\(TM\))? [0-9]{3,4}[MS]|Instinct MI[0-9]{2,3}[AX]?)\b(?!/)",
    ),
    ("pci id", "pci", r"PCI ID: (10de):([0-9a-f]{4})"),
    (
        "architecture",
        "capability",
        r"(?:with CUDA capability sm_([0-9]{1,2})([0-9])\b|(?:is of cuda capability|, compute "
        r"capability:?|GPU has compute capability) ([0-9]{1,2})\.([0-9]))",
    ),
    (
        "architecture",
        "gfx",
        r"(?:GPU arch ?: ?|Name: +|gcnArchName: +|AMDGPU version ?: |AMDGPU ISA |gpu_type=|AMD "
        rf"arch: |compute=|too old |amdgpu \[[0-9]\] |Device [0-9]+: [^\n]{{0,60}}?, ){_GFX}",
    ),
    (
        "architecture",
        "gfx",
        rf'(?:Cannot read|Could not load) "?[^\n ]{{0,200}}?TensileLibrary_lazy_{_GFX}',
    ),
    (
        "code",
        "capabilities",
        r"supports CUDA capabilities ((?:(?:sm|compute)_[0-9]{2,3}a?\s?){1,24})",
    ),
    ("driver", "driver", rf"(?i)(?:\| +NVIDIA-SMI [0-9.]+ +|Nvidia )Driver Version ?: +{_DRIVER}"),
    (
        "kernel module",
        "kernel",
        r"(?:NVIDIA UNIX (?:x86_64|aarch64|(Open)) Kernel Module(?: for \w+)? +|kernel reported "
        rf"version is: ){_DRIVER}",
    ),
    (
        "driver library",
        "version",
        rf"(?:libcuda reported version is:|NVML library version:) {_DRIVER}",
    ),
    ("driver's CUDA", "cuda", rf"Driver Version: +[0-9.]+ +CUDA Version: +{_V}"),
    ("driver's CUDA", "found", r"too old \(found version ([0-9]{1,2})0([0-9])0\)"),
    (
        "package",
        "torch tensorflow jax onnxruntime cupy numpy",
        rf"(?im)(?<![\w./-])(?:py)?{_PACKAGE}(?:==| {{1,60}}|\nVersion: |: {{1,30}}){_BUILD}"
        r"(?: +[^\s(]+){0,2} *$",
    ),
    (
        "package",
        "version",
        rf"(?i)\b(?:py)?(torch|tensorflow)(?: version|\.__version__) {{0,30}}[:=] *{_BUILD}",
    ),
    ("package", "torch", r"\b(torch)-([0-9.]{3,8}\+[a-z0-9.]{3,12})(?= CPU| CUDA:|\n)"),
    (
        "torch's CUDA",
        "build",
        r"CUDA used to build PyTorch *: ([0-9.]{3,8}|None|Could not collect|N/A)",
    ),
    ("torch's ROCm", "build", rf"ROCM used to build PyTorch *: {_V}"),
    (
        "variable",
        "visible override",
        r"\b((?:CUDA|HIP|ROCR)_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION)(?:=|: ?)"
        r"""(?:["']([^"'\n]{0,40})["']|(-?[0-9][0-9.,]{0,30}|gfx\w+))""",
    ),
    ("package", "successfully", rf"Successfully installed [^\n]{{0,2000}}?\b(torch)-{_BUILD}"),
    ("driver", "driver", rf"(?:(?m:^) *Driver Version {{2,60}}: |<driver_version>){_DRIVER}"),
    ("driver's CUDA", "cuda", rf"(?:CUDA Version {{2,60}}: |<cuda_version>){_V}"),
    (
        "kernel",
        "linux uname",
        r"(?:Linux(?: version| [\w.<>-]{1,64}) |uname -r\n)([0-9]\.[0-9]+\.[0-9]+[\w.+-]*)",
    ),
    (
        "built for kernel",
        "installed",
        r"nvidia[\w-]*[/,] ?[0-9.]+, ([0-9][\w.+-]+), \w+: installed",
    ),
    ("nvcc", "compilation", rf"Cuda compilation tools, release {_V}"),
    ("missing library", "shared", r"\b(lib[\w+-]{1,40}\.so[.0-9]{0,16})'?: cannot open shared"),
    (
        "library file",
        "lib",
        r"(?m)(?:^| )(/[\w./+-]{1,200}/(lib(?:cu|nv|amd|hip|roc)[\w-]{1,30}\.so[.0-9]{0,16})) *$",
    ),
)
# Advice, as in "try CUDA_VISIBLE_DEVICES=0", is no fact, nor is a package that is only wanted.
_ADVICE = re.compile(r"(?i)\b(?:try|consider|e\.g|example|you (?:can|may)|to override)\b")
_WANTED = re.compile(
    r"(?i)\b(?:install|uninstalling|require\w*|collecting|for|with|depends on)\b|^ *- $"
)
_NOT_A_FACT = {"variable": _ADVICE, "card": _ADVICE, "package": _WANTED}


def find_mentions(window: Window) -> Iterator[tuple[str, tuple[str, ...], int, int]]:
    text = window.text
    for kind, hints, form in _FORMS:
        if not any(window.may_hold([hint]) for hint in hints.split()):
            continue
        for match in re.finditer(form, text):
            before = text[max(0, match.start() - 120) : match.start()].rpartition("\n")[2]
            if not (kind in _NOT_A_FACT and _NOT_A_FACT[kind].search(before)):
                yield (
                    kind,
                    tuple(value for value in match.groups() if value is not None),
                    *match.span(),
                )
