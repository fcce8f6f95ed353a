"""Packages with compiled code that links to torch: torchvision, flash-attn, a user's own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from gpumend.binaries.elf import read_linkage
from gpumend.binaries.files import means_absent
from gpumend.binaries.loader import Process
from gpumend.binaries.source import Malformed
from gpumend.binaries.symbols import imported_symbols, undefined
from gpumend.model import requirements
from gpumend.model.environment import Backend, Extension
from gpumend.probes.frameworks.context import Context, Installation
from gpumend.probes.python.site import normalise
from gpumend.probes.reader import note_unread

_TORCH_LIBRARIES = ("libtorch", "libc10")
# Functions and data in torch's C++ namespaces, and its stable C interface.
_TORCH_SYMBOL = re.compile(
    r"_Z(?:T[VIS]|TH)?NK?[RO]?(?:3c10|2at|5torch|6caffe2)|aoti_torch_|torch_"
)
_NOT_EXTENSIONS = ("torch", "functorch", "nvidia", "tensorflow", "jaxlib", "numpy", "__pycache__")
_BINARY_FOLDERS = ("lib", "_C", "ops")


def read_extensions(context: Context, process: Process) -> tuple[Extension, ...]:
    extensions: dict[str, Extension] = {}
    for folder, names in context.site.listing.items():
        for name in names:
            if name in _NOT_EXTENSIONS or ("." in name and not name.endswith(".so")):
                continue
            binaries = list(_linked_to_torch(context, f"{folder}/{name}"))
            if binaries and name not in extensions:
                with context.reader.about("extension").guard(f"{folder}/{name}"):
                    extensions[name] = _describe(context, process, f"{folder}/{name}", binaries)
    for name in ("torchvision", "torchaudio"):
        owner = None if name in extensions else context.site.distribution(name)
        if owner and (gone := context.site.absent_binaries(owner, rf"{name}/[^,]*\.so")):
            extensions[name] = Extension(name, owner.version, gone[0], present=False)
    return tuple(extensions.values())


def _linked_to_torch(context: Context, top: str) -> Iterator[str]:
    is_torchs = os.path.basename(top).startswith("torch")
    reader = context.reader if is_torchs else context.reader.quietly()
    names = [] if top.endswith(".so") else reader.names(top)
    paths = [top, *(f"{top}/{name}" for name in names)]
    for below in set(_BINARY_FOLDERS).intersection(names):
        paths += [f"{top}/{below}/{name}" for name in reader.names(f"{top}/{below}")]
    for path in paths:
        if path.endswith(".so"):
            try:
                needed = read_linkage(path, reader).needed
            except (OSError, Malformed) as error:
                if is_torchs and isinstance(error, OSError) and not means_absent(error):
                    context.reader.failed(path, error)
                elif is_torchs:
                    context.reader.about("extension").gap(path, str(error))
                continue
            if any(name.startswith(_TORCH_LIBRARIES) for name in needed):
                yield path


def _describe(context: Context, torch: Process, top: str, binaries: list[str]) -> Extension:
    size = context.reader.size
    # Packages ship optional variants beside their main module, so only that one must load.
    main = max(binaries, key=lambda p: (os.path.basename(p).startswith("_C"), size(p)))
    process = torch.fork()
    process.failures.clear()
    library = process.open(main)
    symbols = [
        symbol for symbol in imported_symbols(main, context.reader) if _TORCH_SYMBOL.match(symbol)
    ]
    providers = sorted((x.path for x in process.loaded), key=lambda path: "libtorch" not in path)
    lacking = tuple(dict.fromkeys(f.name for f in process.failures if not f.unread))
    if context.site.unread or any(failure.unread for failure in torch.failures):
        lacking = ()  # what torch brings is not known
    for failure in process.failures:
        note_unread(context.reader, process.unread, failure.unread)
    missing = set() if process.failures else undefined(symbols, providers, context.reader)
    needed = " ".join(library.linkage.needed if library else ())
    backend: Backend = "cpu"
    if re.search(r"lib(?:torch|c10)_hip|libamdhip", needed):
        backend = "rocm"
    elif re.search(r"lib(?:torch|c10)_cuda|libcudart", needed):
        backend = "cuda"
    name, version, requires = identity(context, top)
    built_with = re.search(r"\+cu([0-9]{2})([0-9])\b", version)
    runtime = re.search(r"libcudart\S*\.so\.([0-9]+)", needed)
    codes = (context.code(path, "extension") for path in binaries)
    return Extension(
        name=name,
        version=version,
        path=main,
        requires=requires,
        backend=backend,
        toolkit=".".join(built_with.groups()) if built_with else runtime[1] if runtime else None,
        missing_libraries=lacking,
        missing_symbols=tuple(sorted(missing)[:5]),
        code=tuple(code for code in codes if code and code.groups),
    )


def identity(context: Installation, top: str) -> tuple[str, str, str | None]:
    """The distribution's name and version, and the versions of torch that it accepts."""
    module = os.path.basename(top).partition(".")[0]
    name = normalise(module)
    owners = [d for d in context.site.distributions if f"{name}-".startswith(f"{d.name}-")]
    owner = max((d for d in owners if d.name != "torch"), key=lambda d: len(d.name), default=None)
    text = context.reader.quietly().text(f"{top}/version.py", 4096) or ""
    recorded = re.search(r"""__version__ = ['"]([^'"]+)""", text)
    version = recorded[1] if recorded else owner.version if owner else ""
    lines = context.site.requirements(owner) if owner else []
    pins = [
        pin for pin in map(requirements.parse, lines) if pin.name == "torch" and not pin.optional
    ]
    # Several lines are alternatives, chosen between by markers.
    return (
        owner.name if owner else name,
        version,
        pins[0].specifier or None if len(pins) == 1 else None,
    )
