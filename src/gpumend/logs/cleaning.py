"""Cleans text of what terminals, loggers and forums add, a bounded window at a time."""

from __future__ import annotations

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from gpumend.knowledge.patterns import Pattern, squash
from gpumend.knowledge.signatures import translations
from gpumend.model.log import Quote

_OVERLAP = 4000  # longer than any match
_QUOTE = 200
_LARGE = 1 << 16
# Breaks a line for matching without changing the numbers of the lines after it.
_SOFT_BREAK = "\v"
_TERMINAL = re.compile(
    r"\x1b\[[0-?]{0,32}[ -/]?[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|\x1b[()][0-9A-Z]"
    r"|[\0-\x08\x0e-\x1f\x7f-\x9f\ufeff\u200b]"
)
_LOST_ESCAPE = re.compile(r"(?:\^\[|[\ufffd\u241b\u2190])?\[[0-9]{1,2}(?:;[0-9]{1,3}){0,5}m")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|x1b|033|[nrt"\\/])')
_ESCAPES = {"n": _SOFT_BREAK, "r": _SOFT_BREAK, "t": " ", "x1b": "\x1b", "033": "\x1b"}
_ESCAPED_LINE = re.compile(
    r"""(?m)^(?=[^\n]{0,300}?(?:":|="|\bb['"]|^ *['"]|\(['"]))[^\n]*\\[^\n]*"""
)
_DOCKER_FIELDS = re.compile(r'(?m)^\{"log": ?"(.*?)"(?:, ?"stream":[^\n]{0,80})?\}$')
_COMBINING = re.compile("[^\n]?[\u0300-\u036f\u1100-\u11ff\u3099\u309a]{1,16}")
_PREFIXES = (
    ">",  # Markdown
    r"\[?\d{4}[-/]\d\d[-/]\d\d[T ][0-9:.,]{8,18}(?:Z|[+-][0-9:]{4,5})?\]?:?",
    r"std(?:out|err) [FP](?= )",  # Kubernetes
    r"(?:[A-Z][a-z]{2} [ \d]\d [0-9:]{8} )?[\w.-]{1,64} (?:kernel|[\w.-]{1,32}\[\d+\]):",  # syslog
    r"\[(?: *\d+\.\d+|[0-9:.]{8,12}|[A-Z][a-z]{2} [\w :]{17,21})\]",  # dmesg, and clocks
    r"\[(?:rank|default)\d+\]:|\[\d+,\d+\]<std(?:out|err)>:|\d{1,4}:(?= )",  # launchers of ranks
    r"\([\w. ]{0,40}pid=\d+[^)\n]{0,40}\)",  # Ray and vLLM
    r"[a-z][\w.-]{0,40}[-_]\d{1,2} {1,40}\||#\d{1,3} \d+\.\d+",  # Compose and BuildKit
)
_PREFIX = re.compile(rf"(?m)^(?: {{0,40}}(?:{'|'.join(_PREFIXES)}) ?){{1,6}}")
_LETTERS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))


def _unescape(match: re.Match[str]) -> str:
    code = match[0][1:]
    if not code.startswith("u"):
        return _ESCAPES.get(code, code)
    character = chr(int(code[1:], 16))
    if "\ud800" <= character <= "\udfff":  # half of a pair, which cannot be printed
        return "?"
    return _SOFT_BREAK if character == "\n" else character


def _unescape_line(line: re.Match[str]) -> str:
    text = line[0]
    if text.lstrip().startswith(('{"', '"')):  # JSON, where each string is a line of its own
        text = re.sub(r'\\.|"', lambda m: _SOFT_BREAK if m[0] == '"' else m[0], text)
    return _ESCAPE.sub(_unescape, text)


def _clean(text: str) -> str:
    for _ in range(2):  # JSON is often put inside JSON
        if "\\" in text:
            text = _ESCAPED_LINE.sub(_unescape_line, _DOCKER_FIELDS.sub(r'"\1"', text))
    text = re.sub(r"\\([_*\[\]])", r"\1", text)  # Markdown's escapes
    text = (
        text.replace("\r\n", "\n").replace("\r", _SOFT_BREAK).replace("\f", " ").replace("\t", " ")
    )
    text = _TERMINAL.sub("", text)
    if "0m" in text:
        text = _LOST_ESCAPE.sub("", text)
    if "&" in text:
        text = re.sub(
            r"&(?:lt|gt|quot|amp|#39|#x27);", lambda entity: html.unescape(entity[0]), text
        )
    if not text.isascii():  # a few marks at a time: normalising a long run takes quadratic time
        text = _COMBINING.sub(lambda marks: unicodedata.normalize("NFC", marks[0]), text)
    return _PREFIX.sub("", text)


class Window:
    """A cleaned stretch of the log, in the forms that are searched."""

    def __init__(self, raw: str, first_line: int) -> None:
        self._original = _clean(raw)
        self._first_line = first_line
        self.text = self._original.replace(_SOFT_BREAK, "\n")
        for phrase, english in translations().items():
            if (phrase.isascii() or not self._original.isascii()) and phrase in self.text:
                self.text = self.text.replace(phrase, english)

    @cached_property
    def squashed(self) -> str:
        return squash(self.text)

    @cached_property
    def lower(self) -> str:
        """The text is made lower-case ASCII, so that every character keeps its place."""
        return self.text.encode("ascii", "replace").lower().decode()

    @cached_property
    def _vocabulary(self) -> str:
        words = set(self.lower.encode().translate(_LETTERS).split())
        return b" ".join(words).decode()

    def may_hold(self, words: list[str]) -> bool:
        """A large window has few distinct words, which rules out most patterns at little cost."""
        if len(self.text) < _LARGE:
            return True
        absent = sum(word not in self._vocabulary for word in words)
        allowance = 1 if len(words) > 3 else 0  # a wrap may have split one word of a long message
        return absent <= allowance

    def search(self, pattern: Pattern) -> Iterator[re.Match[str]]:
        if self.may_hold(pattern.words) and pattern.anchor in self.squashed:
            yield from pattern.regex.finditer(self.squashed)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]

    @cached_property
    def _squashed_starts(self) -> list[int]:
        return [0, *accumulate(len(squash(line)) for line in self._lines)]

    @cached_property
    def _as_written(self) -> list[tuple[int, str]]:
        numbered = enumerate(self._original.split("\n"), self._first_line)
        return [(number, part) for number, line in numbered for part in line.split(_SOFT_BREAK)]

    def quote(self, start: int, end: int, *, squashed: bool = False) -> Quote:
        """Quotes the lines that hold a match as they were written, cut to what is around it."""
        starts = self._squashed_starts if squashed else self._starts
        first, last = (bisect_right(starts, at) - 1 for at in (start, max(start, end - 1)))
        number, line = self._as_written[first]
        column = start - starts[first]
        if squashed:  # the same place, with the spaces counted in
            column = bisect_right(range(len(line)), column, key=lambda n: len(squash(line[:n]))) - 1
        skip = max(0, column - 40) if len(line) > _QUOTE else 0
        rest = (part[:_QUOTE] for _, part in self._as_written[first + 1 : min(last, first + 3) + 1])
        text = " ".join(" ".join((line[skip : skip + 2 * _QUOTE], *rest)).split())
        if len(text) > _QUOTE:
            text = f"{text[:_QUOTE]}..."
        if skip:
            text = f"...{text}"
        return Quote(number, text, self._starts[first] + column)


def windows(pieces: Iterable[str]) -> Iterator[Window]:
    """Each window begins with the end of the one before, so that no message is cut in two."""
    carried, line = "", 1
    for piece in filter(None, pieces):
        text = carried + piece
        yield Window(text, line)
        cut = max(0, len(text) - _OVERLAP)
        cut = text.rfind("\n", max(0, cut - _OVERLAP), cut) + 1 or cut
        line += text.count("\n", 0, cut)
        carried = text[cut:]
