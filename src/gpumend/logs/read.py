"""Reads a whole log once, keeping only what it finds."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import BinaryIO

from gpumend.knowledge.signatures import contexts, signatures
from gpumend.logs.cleaning import Window, windows
from gpumend.logs.codes import find_codes
from gpumend.logs.decode import read_text
from gpumend.logs.facts import assemble
from gpumend.logs.mentions import Mentioned, new_mentions
from gpumend.model.log import Circumstance, Context, Log, Meaning, Mention, Symptom


def read_log(file: BinaryIO) -> Log:
    return read_texts(read_text(file))


def read_texts(texts: Iterable[str]) -> Log:
    by_pattern: dict[str, Symptom] = {}
    by_code: dict[Meaning, Symptom] = {}
    mentions: list[Mention] = []
    shown: dict[Context, int] = {}
    looked_up: set[str] = set()
    for window in windows(texts):
        by_pattern.update(_new_symptoms(window, by_pattern))
        for meaning, start, end in find_codes(window, looked_up):
            if meaning not in by_code:
                by_code[meaning] = Symptom(meaning, window.quote(start, end))
        mentions.extend(new_mentions(window, mentions))
        shown.update(_new_contexts(window, shown))
    symptoms = sorted([*by_pattern.values(), *by_code.values()], key=lambda s: s.quote.line)
    mentioned = Mentioned(mentions)
    return Log(assemble(mentioned, shown), mentioned.all, tuple(symptoms), shown)


def _new_symptoms(window: Window, known: Container[str]) -> Iterator[tuple[str, Symptom]]:
    """Yields the first occurrence of each pattern that has not had one."""
    for signature in signatures():
        for pattern in signature.patterns:
            if pattern.source in known:
                continue
            for match in window.search(pattern):
                if not any(exception.regex.search(match[0]) for exception in signature.exceptions):
                    quote = window.quote(*match.span(), squashed=True)
                    yield pattern.source, Symptom(signature.meaning, quote)
                    break


def _new_contexts(window: Window, known: Container[Context]) -> Iterator[tuple[Context, int]]:
    """Yields each context with its last line. Only for a GPU that ran does a later line matter."""
    for context, patterns in contexts().items():
        if context in known and context != Circumstance.GPU_RAN:
            continue
        if spans := [match.span() for pattern in patterns for match in window.search(pattern)]:
            yield context, window.quote(*max(spans), squashed=True).line
