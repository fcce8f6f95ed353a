"""Sorts requirement lines into what is asked of each framework, and the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpumend.model.credentials import PLACEHOLDER
from gpumend.model.errors import InputError
from gpumend.planner.request import COMPANIONS, Wish
from gpumend.registry import PROGRAMS

_NAMES = {
    "torch": r"(?:py)?torch|torchvision|torchaudio",
    "tensorflow": r"tensorflow(?:-gpu|-rocm|-cpu)?",
    "jax": r"jax|jaxlib|jax-(?:cuda|rocm)\d+-(?:plugin|pjrt)",
    "onnxruntime": r"onnxruntime(?:-gpu|-rocm|-migraphx)?",
    "cupy": r"cupy(?:-cuda\d+x?|-rocm[\d-]+)?",
}
_GPU_EXTRA = re.compile(r"and-cuda|cuda.*|cudnn|ctk|rocm.*|device-.*|cpu|gpu")
# What `pip freeze` lists of a build's own dependencies.
_BROUGHT = re.compile(
    r"nvidia-(?:cu(?:blas|dnn|fft|file|rand|solver|sparse|sparselt)|cuda-(?:runtime|cupti|nvrtc|nvcc)"
    r"|nccl|nvjitlink|nvtx|nvshmem)(?:-cu\d+)?|cuda-(?:toolkit|bindings)|triton"
)
MAX_LINE = 2000


class Sorted(NamedTuple):
    wishes: tuple[Wish, ...]
    others: tuple[str, ...]
    constraints: tuple[str, ...]
    notes: tuple[str, ...]


def parse(line: str, place: str = "") -> Requirement:
    if len(line) > MAX_LINE:
        raise InputError(f"{place}a requirement is longer than {MAX_LINE:,} characters")
    try:
        return Requirement(line)
    except (InvalidRequirement, RecursionError):
        shown = _quoted(line)
        mended = re.sub(r"^([\w.\[\],-]+?)(?:\s*=\s*|\s+v?|@)(?=\d[\w.+*]*$)", r"\1==", shown)
        hint = (
            f"did you mean {mended}?"
            if mended != shown
            else "write it like torch==2.8.0 or jax>=0.6"
        )
    # The parser's own error quotes the whole line, so it is not kept as the cause.
    raise InputError(f"{place}{shown[:80]!r} is not a requirement; {hint}")


def _quoted(line: str) -> str:
    """A bad line may be anything, such as a password, so only a name and a version are quoted."""
    name = re.match(r"[A-Za-z][\w.\[\],-]{0,30}(?=[\s<>=!~@;])", line)
    if name is None:
        return "..."
    rest = line[name.end() :]
    is_version = re.fullmatch(r"(?:[\s<>=!~@,]+v?\d{1,3}(?:\.(?:\d+|\*))*(?:\+\w+)?)+", rest)
    is_placeholder = PLACEHOLDER.fullmatch(rest.lstrip(" <>=!~"))
    return line if is_version or is_placeholder else f"{name[0]} ..."


def _applies(requirement: Requirement, system: str, python: str | None) -> bool:
    windows = system == "windows"
    environment = {
        "sys_platform": "win32" if windows else "linux",
        "platform_system": "Windows" if windows else "Linux",
        "os_name": "nt" if windows else "posix",
        "platform_machine": "AMD64" if windows else "x86_64",
    }
    if python:
        environment |= {"python_version": python, "python_full_version": f"{python}.99"}
    try:
        return requirement.marker is None or requirement.marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError, KeyError) as error:
        raise InputError(f"the marker of {requirement} cannot be evaluated") from error


def _framework(name: str) -> str | None:
    return next((key for key, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def _backend(name: str, requirement: Requirement) -> str:
    """What a suffix, an extra or the package's name says of the build."""
    if local := re.search(r"\+([\w.]+)", str(requirement.specifier)):
        if cuda := re.match(r"cuda(\d\d)", local[1]):
            return f"cu{cuda[1]}"
        return local[1].lower()
    words = " ".join([name, *sorted(requirement.extras)])
    if cuda := re.search(r"cuda(\d{2,3})", words):
        return f"cu{cuda[1]}"
    return "rocm" if re.search("rocm|migraphx", words) else ""


def _add(wish: Wish, name: str, requirement: Requirement, *, constraint: bool = False) -> Wish:
    if requirement.url:
        raise InputError(
            f"{name} is given by its address, which leaves nothing to choose; gpumend inspect "
            "says which cards a wheel serves"
        )
    specifier = re.sub(r"\+[\w.]+", "", str(requirement.specifier)).replace("===", "==")
    backend = _backend(name, requirement)
    shorter, longer = sorted((backend, wish.backend), key=len)
    if not longer.startswith(shorter):
        raise InputError(f"{wish} and {requirement} are different builds")
    companions = dict(wish.companions)
    if name not in COMPANIONS:
        wish = wish._replace(specifier=",".join(filter(None, [wish.specifier, specifier])))
    elif name in companions or not constraint:
        companions[name] = ",".join(filter(None, [companions.get(name), specifier]))
    else:
        return wish
    extras = [e for e in sorted(requirement.extras) if not _GPU_EXTRA.fullmatch(e)]
    return wish._replace(
        lines=(*wish.lines, str(requirement)),
        backend=longer,
        companions=tuple(companions.items()),
        extras=(*wish.extras, *(() if name in COMPANIONS else extras)),
    )


def sort(
    lines: Iterable[str], constraints: Iterable[str], system: str, python: str | None
) -> Sorted:
    wishes: dict[str, Wish] = {}
    rest: dict[bool, list[str]] = {False: [], True: []}
    brought, notes = [], []
    given = [(line, False) for line in lines] + [(line, True) for line in constraints]
    parsed = [(line.strip(), parse(line), is_constraint) for line, is_constraint in given]
    parsed = [entry for entry in parsed if _applies(entry[1], system, python)]
    names = [canonicalize_name(requirement.name) for _, requirement, _ in parsed]
    if "zluda" in names:
        raise InputError(
            "ZLUDA is no Python package: see gpumend zluda --help, and first gpumend plan torch, "
            "since AMD's own build serves better"
        )
    for name, (line, requirement, is_constraint) in zip(names, parsed, strict=True):
        framework = None if _is_for_cpu(name, requirement) else _framework(name)
        is_pinned = str(requirement.specifier).startswith("==")
        if framework == "jax" and name != "jax" and "jax" in names:
            requirement.specifier = SpecifierSet()  # jax names its own, not always of its number
        if framework and (framework in wishes or not is_constraint):
            requirement.marker = None
            wish = wishes.get(framework, Wish(framework))
            wishes[framework] = _add(wish, name, requirement, constraint=is_constraint)
            if is_constraint:  # it holds for the installer too, whatever brings the package in
                rest[True].append(line)
        elif is_pinned and not is_constraint and _BROUGHT.fullmatch(name):
            brought.append(name)
        else:
            rest[is_constraint].append(line)
    if not wishes:
        for name, (line, requirement, _) in zip(names, parsed, strict=True):
            if _is_for_cpu(name, requirement):
                raise InputError(
                    f"{line} is a CPU build; leave that out, and a GPU build is chosen"
                )
        raise InputError(f"name a framework: {', '.join(PROGRAMS)}{_near(rest[False])}")
    if brought:
        notes.append(f"The pins on {_some(brought)} are left out: the chosen build brings its own.")
    if "onnxruntime" in names:
        notes.append("onnxruntime is taken to mean its GPU build, which has another name.")
    if others := [parse(line).name for line in rest[False]]:
        notes.append(
            f"Not checked: {_some(others)}. Where one needs a certain release of a framework, "
            "name that release."
        )
    return Sorted(tuple(wishes.values()), tuple(rest[False]), tuple(rest[True]), tuple(notes))


def _is_for_cpu(name: str, requirement: Requirement) -> bool:
    says_so = name.endswith("-cpu") or "cpu" in requirement.extras or "+cpu" in str(requirement)
    return says_so and _framework(name) is not None


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _near(lines: list[str]) -> str:
    import difflib

    names: Mapping[str, str] = {"tf": "tensorflow", "keras": "tensorflow", "onnx": "onnxruntime"}
    for name in (parse(line).name.lower() for line in lines):
        near = difflib.get_close_matches(name, (*PROGRAMS, *COMPANIONS), 1, 0.75)
        if guess := names.get(name) or next(iter(near), None):
            return f"; did you mean {guess}?"
    return ""
