"""A worker's failure, as findings."""

from __future__ import annotations

from gpumend.children import WorkerFailure
from gpumend.model.causes import Cause
from gpumend.model.errors import InputError
from gpumend.model.findings import Finding, Step


def brief(failure: WorkerFailure) -> str:
    """A process that died has only its last line of output to say why."""
    last = failure.output.strip().rpartition("\n")[2] if failure.kind == "crashed" else ""
    return " ".join(f"{failure.text}{f', after: {last}' if last else ''}".split())[:300]


def explained(failure: WorkerFailure) -> list[Finding]:
    """The causes that its text makes plain."""
    import io

    from gpumend.diagnose.explain.conclude import conclude
    from gpumend.logs.read import read_log

    try:
        told = conclude(
            read_log(io.BytesIO(f"{failure.output}\n{failure.text}".encode(errors="replace")))
        )
    except InputError:
        return []
    return list(told.findings[:1]) if told.verdict == "broken" else []


def as_finding(what: str, failure: WorkerFailure) -> Finding:
    cause, verb = (
        (Cause.NUMERICS_HANG, "hung")
        if failure.kind == "hung"
        else (Cause.NUMERICS_CRASH, "failed")
    )
    step = Step("See which operators work", ("gpumend", "verify"))
    return Finding(cause, "error", f"{what} {verb}.", (brief(failure),), (step,), "computed")
