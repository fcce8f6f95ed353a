"""The status codes of CUDA, HIP, HSA, NVML and their libraries."""

from __future__ import annotations

from functools import cache
from typing import Any

from gpumend.knowledge.patterns import squash
from gpumend.knowledge.tables import rows, sections
from gpumend.model.causes import Cause
from gpumend.model.log import AMBIGUOUS, HARMLESS, Circumstance, Meaning

# A library's status is often only the result of a fault in the runtime below it.
_RUNTIMES = ("cuda_runtime", "cuda_driver", "cuda_runtime_old", "hip", "hsa", "nvml")


def _weight(family: str, causes: tuple[Cause, ...]) -> int:
    if causes[0] == Cause.NOISE_HARMLESS:
        return HARMLESS
    if causes[0] == Cause.APP_BUG:
        return 4
    if len(causes) == 1:
        return 7
    return AMBIGUOUS if family in _RUNTIMES else 4


def _meaning(family: str, row: dict[str, Any]) -> Meaning | None:
    causes = tuple(map(Cause, row["causes"]))
    if not causes:
        return None
    note = f"{row['name']} is status {row['code']}"
    if "message" in row:
        note += f": {row['message']}"
    meaning = Meaning(causes, _weight(family, causes), note)
    if not family.startswith(("cu", "nvrtc")) or causes == (Cause.GPU_OUT_OF_MEMORY,):
        return meaning
    # Under ZLUDA, a CUDA call most often fails because ZLUDA does not implement it.
    is_cudnn = family.startswith("cudnn")
    lacking = Cause.ZLUDA_CUDNN_UNAVAILABLE if is_cudnn else Cause.ZLUDA_UNSUPPORTED_CALL
    return meaning._replace(when=((Circumstance.ZLUDA, (lacking, *causes)),))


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
    """Asks each of `families` in turn, because CUDA and cuDNN have each renumbered once."""
    found = ((f, row) for f in families for row in rows("error_codes", f) if row["code"] == code)
    return next((_meaning(*pair) for pair in found), None)


@cache
def _messages(families: tuple[str, ...]) -> list[tuple[str, str, dict[str, Any]]]:
    known = [(f, row) for f in families for row in rows("error_codes", f) if "message" in row]
    messages = [(squash(row["message"].partition(" (")[0].rstrip(".")), f, row) for f, row in known]
    return sorted(messages, key=lambda message: -len(message[0]))


def by_message(families: tuple[str, ...], text: str) -> Meaning | None:
    """Looks up the longest of those libraries' own messages that `text` holds."""
    text = squash(text)
    return next(
        (_meaning(f, row) for message, f, row in _messages(families) if message in text), None
    )
