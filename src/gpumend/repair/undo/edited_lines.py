"""Takes back an edit of some lines in a text file whose other lines have changed since."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from gpumend.model.dialog import Dialog
from gpumend.repair import files

_MAX_BYTES = 1 << 20
DISABLED = b"# disabled by gpumend: "  # as every format of the journal has written it


class Reverted(NamedTuple):
    """A file without gpumend's edit."""

    content: bytes
    deleted: list[bytes]  # the original lines that stay out, as the user has deleted gpumend's

    def tell_deleted(self, path: str, dialog: Dialog) -> None:
        for line in self.deleted:
            text = line.decode(errors="backslashreplace").strip()
            dialog.say(
                f"The line that gpumend edited in {path} has been deleted since, and stays "
                f"deleted. It was: {text}",
                "note",
            )


def _read(path: str) -> bytes | None:
    if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
        return None
    with open(path, "rb") as file:
        return file.read()


def _edits(old: list[bytes], edited: list[bytes]) -> list[tuple[int, list[bytes]]]:
    """Returns the number of each line that gpumend wrote, and what stood there before.

    It either rewrites lines in their places, or adds lines at the end.
    """
    if len(old) == len(edited):
        return [(n, [line]) for n, line in enumerate(old) if line != edited[n]]
    kept = len(old) - 1 if old[-1] == b"" else len(old)
    return [(n, []) for n in range(kept, len(edited) - 1)]


def _place(number: int, edited: list[bytes], lines: list[bytes]) -> int | None:
    """Finds that line of `edited` among `lines`. Equal lines are matched in order."""
    line = edited[number]
    places = [n for n, other in enumerate(lines) if other == line]
    return places[edited[:number].count(line)] if len(places) == edited.count(line) else None


def _is_deleted(line: bytes, original: bytes, edited: list[bytes], lines: list[bytes]) -> bool:
    """Tells whether a line that gpumend wrote is gone from `lines`, and not merely altered."""
    if line in lines:
        return False
    new = set(lines) - set(edited)
    if DISABLED in line or line == b"# " + original:
        return not any(DISABLED.strip() in other or original.strip() in other for other in new)
    return not new  # a line of code could have become any of them


def reverted(before: bytes, after: bytes, now: bytes) -> Reverted | None:
    """Takes out of `now` what turned `before` into `after`, unless those very lines are altered."""
    old, edited, lines = (text.split(b"\n") for text in (before, after, now))
    replacements, deleted = {}, []
    for number, originals in _edits(old, edited):
        if (place := _place(number, edited, lines)) is not None:
            replacements[place] = originals
        elif all(lines.count(line) == old.count(line) for line in (edited[number], *originals)):
            continue  # the user has taken this one back by hand
        elif originals and _is_deleted(edited[number], originals[0], edited, lines):
            deleted += originals
        else:
            return None
    kept = (new for n, line in enumerate(lines) for new in replacements.get(n, [line]))
    return Reverted(b"\n".join(kept), deleted)


def _beginning(now: bytes, fingerprint: str) -> bytes | None:
    """Finds the first lines that have that fingerprint, if lines were only added after them."""
    digest, length = hashlib.sha256(), 0
    for line in now.split(b"\n"):
        for part in (line, b"\n"):
            digest.update(part)
            length += len(part)
            if digest.hexdigest() == files.content_of(fingerprint):
                return now[:length]
    return None


def _with_disabled_lines(before: bytes, now: bytes, fingerprint: str) -> bytes | None:
    """Disables in `before` the lines that `now` has disabled, if that gives the fingerprint."""
    disabled = {
        line.replace(DISABLED, b"", 1): line for line in now.split(b"\n") if DISABLED in line
    }
    after = b"\n".join(disabled.get(line, line) for line in before.split(b"\n"))
    return after if hashlib.sha256(after).hexdigest() == files.content_of(fingerprint) else None


def without_edit(path: str, original: str | None, edited: str, fingerprint: str) -> Reverted | None:
    """Takes the edit out of the content of `path`, if it can be told from the rest.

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


def copies(path: str, links: Iterable[str]) -> list[str]:
    """Returns the files that stand where there were links to `path`, as `sed -i` leaves them."""
    found = dict.fromkeys(os.path.realpath(link) for link in links if os.path.isfile(link))
    return [copy for copy in found if copy != os.path.realpath(path)]
