"""Takes back an edit of some lines in a text file whose other lines have changed since."""

from __future__ import annotations

import hashlib
import os

from gpumend.repair import files

_MAX_BYTES = 1 << 20
_DISABLED = b"# disabled by gpumend: "  # as format 1 of the journal wrote it


def _read(path: str) -> bytes | None:
    if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
        return None
    with open(path, "rb") as file:
        return file.read()


def _edits(old: list[bytes], edited: list[bytes]) -> list[tuple[int, list[bytes]]]:
    """The number of each line that gpumend wrote, and what stood there before.

    It either rewrites lines in their places, or adds lines at the end.
    """
    if len(old) == len(edited):
        return [(n, [line]) for n, line in enumerate(old) if line != edited[n]]
    kept = len(old) - 1 if old[-1] == b"" else len(old)
    return [(n, []) for n in range(kept, len(edited) - 1)]


def _place(number: int, edited: list[bytes], lines: list[bytes]) -> int | None:
    """Where that line of `edited` is among `lines`. Of equal lines, it is the same one in order."""
    line = edited[number]
    places = [n for n, other in enumerate(lines) if other == line]
    return places[edited[:number].count(line)] if len(places) == edited.count(line) else None


def reverted(before: bytes, after: bytes, now: bytes) -> bytes | None:
    """`now`, less what turned `before` into `after`. None if those very lines have changed."""
    old, edited, lines = (text.split(b"\n") for text in (before, after, now))
    replacements = {}
    for number, originals in _edits(old, edited):
        if (place := _place(number, edited, lines)) is not None:
            replacements[place] = originals
        elif any(lines.count(line) != old.count(line) for line in (edited[number], *originals)):
            return None  # else the user has taken this one back by hand
    return b"\n".join(new for n, line in enumerate(lines) for new in replacements.get(n, [line]))


def _beginning(now: bytes, fingerprint: str) -> bytes | None:
    """The first lines of a file that have that fingerprint, if lines were only added after them."""
    digest, length = hashlib.sha256(), 0
    for line in now.split(b"\n"):
        for part in (line, b"\n"):
            digest.update(part)
            length += len(part)
            if digest.hexdigest() == files.content_of(fingerprint):
                return now[:length]
    return None


def _with_disabled_lines(before: bytes, now: bytes, fingerprint: str) -> bytes | None:
    """`before` with the lines disabled that `now` has disabled, if that has the fingerprint."""
    disabled = {
        line.replace(_DISABLED, b"", 1): line for line in now.split(b"\n") if _DISABLED in line
    }
    after = b"\n".join(disabled.get(line, line) for line in before.split(b"\n"))
    return after if hashlib.sha256(after).hexdigest() == files.content_of(fingerprint) else None


def without_edit(path: str, original: str | None, edited: str, fingerprint: str) -> bytes | None:
    """The content that takes the edit out of `path`, if it can be told from the rest.

    `original` and `edited` are the copies from before and after the edit. Format 1 of the journal
    kept only the `fingerprint` of the latter.
    """
    now, before = _read(path), _read(original) if original else b""
    if now is None or before is None:
        return None
    after = (
        _read(edited)
        or _beginning(now, fingerprint)
        or _with_disabled_lines(before, now, fingerprint)
    )
    return None if after is None else reverted(before, after, now)
