"""Reads a whole log once, keeping only what it finds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from gpumend.knowledge.signatures import Signature, contexts, signatures
from gpumend.logs.cleaning import Window, windows
from gpumend.logs.codes import find_codes
from gpumend.logs.decode import read_text
from gpumend.logs.facts import assemble
from gpumend.logs.mentions import find_mentions
from gpumend.model.log import Log, Meaning, Mention, Quote, Symptom

_PROGRESS = "ran"  # the one context whose place matters
_MOST_OF_A_KIND = 40
_MOST_CARDS = 8  # looking up a name is slow


def read_log(file: BinaryIO) -> Log:
    return read_texts(read_text(file))


def read_texts(texts: Iterable[str]) -> Log:
    by_pattern: dict[str, Symptom] = {}
    by_code: dict[Meaning, Symptom] = {}
    mentions: dict[tuple[str, tuple[str, ...]], Mention] = {}
    counts: Counter[str] = Counter()
    present: dict[str, int] = {}
    looked_up: set[str] = set()
    for window in windows(texts):
        for signature in signatures():
            by_pattern |= _match(window, signature, by_pattern)
        for meaning, start, end in find_codes(window, looked_up):
            if meaning not in by_code:
                by_code[meaning] = Symptom(meaning, window.quote(start, end))
        for kind, values, start, end in find_mentions(window):
            if (kind, values) not in mentions and counts[kind] < (
                _MOST_CARDS if kind == "card" else _MOST_OF_A_KIND
            ):
                counts[kind] += 1
                mentions[kind, values] = Mention(kind, values, window.quote(start, end))
        for name, patterns in contexts().items():
            if name == _PROGRESS or name not in present:
                spans = [match.span() for pattern in patterns for match in window.search(pattern)]
                if spans:
                    present[name] = window.quote(*max(spans), squashed=True).line
    symptoms = sorted([*by_pattern.values(), *by_code.values()], key=lambda s: s.quote.line)
    in_order = tuple(sorted(mentions.values(), key=lambda mention: mention.quote.line))
    return Log(assemble(in_order, frozenset(present)), in_order, tuple(symptoms), present)


def _match(window: Window, signature: Signature, known: dict[str, Symptom]) -> dict[str, Symptom]:
    """The first occurrence of each pattern that has not had one."""
    found = {}
    for pattern in signature.patterns:
        for match in () if pattern.source in known else window.search(pattern):
            if not any(exception.regex.search(match[0]) for exception in signature.exceptions):
                quote: Quote = window.quote(*match.span(), squashed=True)
                found[pattern.source] = Symptom(signature.meaning, quote)
                break
    return found
