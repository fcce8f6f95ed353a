"""What runs on each node, and the reading of what it prints."""

from __future__ import annotations

import json
import sys
from typing import NamedTuple

from gpumend.model import codec
from gpumend.model.causes import Cause
from gpumend.model.errors import InputError
from gpumend.model.facts import Snapshot
from gpumend.model.findings import Finding
from gpumend.model.product import TIMEOUT
from gpumend.model.results import Verification
from gpumend.share import file
from gpumend.share.record import record_here

_VERIFIED = "gpumend-verified "


class Answer(NamedTuple):
    """What an engine brings back from one node."""

    node: str
    output: bytes = b""
    failure: str | None = None


def main() -> None:
    options = json.loads(sys.argv[2])
    try:
        print(file.one_line(record_here(options["python"], TIMEOUT, lambda _: None)), flush=True)
        if options["verify"]:
            from gpumend.measure.devices import Choice
            from gpumend.measure.verify import verify

            print(_VERIFIED + json.dumps(codec.encode(verify(Choice(options["python"])))))
    except InputError as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(f"no Python 3.10 or later there has {error.name}")


def read(answer: Answer, verify: bool) -> tuple[Snapshot, Verification | None]:
    """Raises InputError, with the reason, for a node that gave no snapshot."""
    text = answer.output.decode(errors="replace")
    if file.MARK not in text:
        raise InputError(answer.failure or "it printed no snapshot")
    snapshot, verified = file.loads(answer.output, "its answer"), None
    if verify:
        try:
            verified = codec.decode(
                Verification, json.JSONDecoder().raw_decode(text.partition(_VERIFIED)[2])[0]
            )
        except ValueError:
            summary = f"The numbers were not verified: {answer.failure or 'no result came'}."
            verified = Verification(
                "unknown", summary, (Finding(Cause.FACT_UNREADABLE, "warning", summary),)
            )
    return snapshot, verified


def last_words(errors: bytes) -> str:
    lines = [line.strip() for line in errors.decode(errors="replace").splitlines() if line.strip()]
    own = [line for line in lines if not line.startswith(("srun:", "slurmstepd:"))]
    return (own or lines or ["it ended without a word"])[-1][:300]
