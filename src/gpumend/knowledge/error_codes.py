"""The status codes of CUDA, HIP, HSA, NVML and their libraries, and NVIDIA's Xids."""

from __future__ import annotations

from functools import cache
from typing import Any

from gpumend.knowledge.patterns import squash
from gpumend.knowledge.tables import rows, sections
from gpumend.model.causes import Cause
from gpumend.model.log import Meaning
from gpumend.vendors.nvidia import tables as nvidia

# A library's status is often only the result of a fault in the runtime below it.
_RUNTIMES = ("cuda_runtime", "cuda_driver", "cuda_runtime_old", "hip", "hsa", "nvml")
_XIDS = {
    "hardware": ((Cause.GPU_FAULT,), 8),
    "either": ((Cause.GPU_FAULT, Cause.APP_BUG), 6),
    "application": ((Cause.APP_BUG, Cause.GPU_FAULT), 5),
    "benign": ((Cause.NOISE_HARMLESS,), 1),
}


def _meaning(family: str, row: dict[str, Any]) -> Meaning | None:
    causes = tuple(row["causes"])
    if not causes:
        return None
    is_specific = len(causes) == 1 and causes != (Cause.APP_BUG,)
    weight = 7 if is_specific else 5 if family in _RUNTIMES and causes[0] != Cause.APP_BUG else 4
    under_zluda = (
        Cause.ZLUDA_CUDNN_UNAVAILABLE
        if family.startswith("cudnn")
        else Cause.ZLUDA_UNSUPPORTED_CALL
    )
    is_cuda = (
        family.startswith(("cu", "nvrtc")) and Cause.GPU_OUT_OF_MEMORY not in causes[:is_specific]
    )
    when = (("zluda", (under_zluda, *causes)),) if is_cuda else ()
    note = f"{row['name']} is status {row['code']}" + (
        f": {row['message']}" if "message" in row else ""
    )
    return Meaning(causes, 1 if causes[0] == Cause.NOISE_HARMLESS else weight, note, when)


def _plain(name: str) -> str:
    """Bindings respell names: NVMLError_DriverNotLoaded is NVML_ERROR_DRIVER_NOT_LOADED."""
    return name.lower().replace("_", "")


@cache
def _by_name() -> dict[str, tuple[str, dict[str, Any]]]:
    families = reversed(sections("error_codes"))
    return {_plain(row["name"]): (f, row) for f in families for row in rows("error_codes", f)}


def by_name(name: str) -> Meaning | None:
    found = _by_name().get(_plain(name))
    return _meaning(*found) if found else None


def by_number(families: tuple[str, ...], code: int) -> Meaning | None:
    """From the first of `families` that has it: CUDA and cuDNN have each renumbered once."""
    if families == ("xid",):
        xid = nvidia.xid(str(code))
        return (
            Meaning(*_XIDS[xid.kind], f"Xid {code}: {xid.meaning}; {xid.action}") if xid else None
        )
    found = ((f, row) for f in families for row in rows("error_codes", f) if row["code"] == code)
    return next((_meaning(*pair) for pair in found), None)


@cache
def _messages(families: tuple[str, ...]) -> list[tuple[str, str, dict[str, Any]]]:
    known = [(f, row) for f in families for row in rows("error_codes", f) if "message" in row]
    messages = [(squash(row["message"].partition(" (")[0].rstrip(".")), f, row) for f, row in known]
    return sorted(messages, key=lambda message: -len(message[0]))


def by_message(families: tuple[str, ...], text: str) -> Meaning | None:
    """The longest of those libraries' own messages that `text` holds."""
    text = squash(text)
    return next(
        (_meaning(f, row) for message, f, row in _messages(families) if message in text), None
    )
