"""What is known to be harmless, by the kind of text that it may stand in."""

from __future__ import annotations

import os.path
import re
from collections.abc import Iterator, Sequence
from functools import cache

from gpumend import registry
from gpumend.knowledge import tables
from gpumend.share.wording import own_wording

_SHARED = os.path.join(os.path.dirname(__file__), "harmless.txt")


def _lines(path: str) -> list[str]:
    with open(path, encoding="utf-8") as file:
        return [line for line in file.read().splitlines() if line and not line.startswith("#")]


@cache
def _sections() -> dict[str, list[str]]:
    own = (os.path.join(registry.program(name).path, "harmless.txt") for name in registry.PROGRAMS)
    sections: dict[str, list[str]] = {}
    for path in (_SHARED, *filter(os.path.exists, own)):
        for line in _lines(path):
            if re.fullmatch(r"\[[a-z ]+\]", line):
                section = sections.setdefault(line.strip("[]"), [])
            else:
                section.append(line)
    for name in registry.PROGRAMS:
        sections["anywhere"] += [name.lower(), name.lower().replace("_", "-")]
        sections["packages with files"].append(name.lower())
        sections["package"] += words_of(name)
    sections["terms"] = [*own_wording().terms, *registry.PROGRAMS]
    sections["variables"] = own_wording().variables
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
    foreign = (message for line in _sections()["messages"] for message in line.split(";"))
    messages = (*foreign, *own_wording().messages)
    return frozenset(run for message in messages for run in runs_of(words_of(message)))
