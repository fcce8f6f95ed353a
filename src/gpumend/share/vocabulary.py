"""What is known to be harmless, by the kind of text that it may stand in."""

from __future__ import annotations

import os.path
import re
from collections.abc import Iterator, Sequence
from functools import cache

from gpumend.knowledge import tables

_FOLDER = os.path.dirname(__file__)


def _lines(name: str) -> list[str]:
    with open(os.path.join(_FOLDER, name), encoding="utf-8") as file:
        return [line for line in file.read().splitlines() if line and not line.startswith("#")]


@cache
def _sections() -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    for line in (*_lines("harmless.txt"), *_lines("wording.txt")):
        if re.fullmatch(r"\[[a-z ]+\]", line):
            section = sections.setdefault(line.strip("[]"), [])
        else:
            section.append(line)
    return sections


@cache
def entries(section: str) -> frozenset[str]:
    return frozenset(" ".join(_sections()[section]).split())


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    return re.compile("|".join(_sections().get(f"{kind} patterns", ["(?!)"])), re.ASCII)


@cache
def _card_words() -> frozenset[str]:
    with open(os.path.join(tables.FOLDER, "cards.tsv"), encoding="utf-8") as file:
        rows = (line for line in file if not line.startswith("#"))
        return frozenset(re.findall(r"[a-z0-9]+", " ".join(rows).lower()))


def knows(word: str, kinds: tuple[str, ...]) -> bool:
    """Says whether a word is harmless in text of one of these kinds, whatever its case."""
    word = word.lower()
    if any(word in entries(kind) or _pattern(kind).fullmatch(word) for kind in kinds):
        return True
    return "card" in kinds and word in _card_words()


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def runs_of(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Gives each three neighbouring words of a message, or both if it has only two."""
    if len(words) == 2:
        yield tuple(words)
    for start in range(len(words) - 2):
        yield tuple(words[start : start + 3])


@cache
def known_runs() -> frozenset[tuple[str, ...]]:
    lines = (*_sections()["messages"], *_sections()["own messages"])
    messages = (message for line in lines for message in line.split(";"))
    return frozenset(run for message in messages for run in runs_of(words_of(message)))
