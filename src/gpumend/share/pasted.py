"""A pasted text, which may hold one of gpumend's own reports beside a log."""

from __future__ import annotations

import io
import itertools
import re
import sys
from typing import BinaryIO

from gpumend.logs.decode import read_text
from gpumend.logs.read import read_texts
from gpumend.model.errors import InputError
from gpumend.model.facts import Snapshot
from gpumend.model.log import Log
from gpumend.share import file as snapshots

_START = re.compile(r"## gpumend report: |<!doctype html>")
_END = re.compile(r"end of the gpumend report|\Z")


def read_pasted(log: str | bytes) -> tuple[Log, Snapshot | None]:
    """Reads `log`, which is a file's path, `-` for the standard input, or the bytes themselves."""
    name = "the input" if isinstance(log, bytes) or log == "-" else log
    try:
        if isinstance(log, bytes):
            return _read(io.BytesIO(log))
        if log == "-":
            return _read(sys.stdin.buffer)
        with open(log, "rb") as file:
            return _read(file)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{name} {error}") from error


def _read(file: BinaryIO) -> tuple[Log, Snapshot | None]:
    """A report is sought in the first megabyte. Its own lines are no part of the log."""
    texts = read_text(file)
    head = "".join(itertools.islice(texts, 2))
    if re.match(rf'\s*{{\s*"format": "{snapshots.FORMAT}"', head):
        return read_texts([]), snapshots.loads(
            head.encode(errors="replace"), "holds a snapshot that"
        )
    if (place := head.find(snapshots.MARK)) < 0:
        return read_texts(itertools.chain([head], texts)), None
    snapshot = snapshots.loads(head[place:].encode(errors="replace"), "holds a snapshot that")
    start, end = _START.search(head, 0, place), _END.search(head, place)
    first, last = start.start() if start else place, end.end() if end else len(head)
    rest = head[:first] + "\n" * head.count("\n", first, last) + head[last:]
    return read_texts(itertools.chain([rest], texts)), snapshot
