"""Keeps the credentials of a command that the user has typed out of what is shown and saved."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|pass(?:word|wd|phrase)?|key|credentials?|auth|authorization|cookie"
    r"|signature|[-_]sig|[-_]pat|_pwd)$"
)
_ASSIGNMENT = re.compile(r"([\w-]+)(?:=|: *(?:Bearer |Basic )?)(?=([^\s&\"']+))")
_LOGIN = re.compile(r"://([^/\s]+)@")
_KNOWN_FORM = re.compile(r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|AKIA)[\w-]{16,}")
_SHORTEST = 4  # to hide a value such as 1 or no would only garble the text


def _secrets(words: Sequence[str]) -> Iterator[str]:
    for before, word in zip(("", *words), words, strict=False):
        if before.startswith("-") and "=" not in before and _SECRET_NAME.search(before):
            yield word
        name, _, value = word.partition("=")
        if before != "-c" and re.fullmatch(r"[\w-]+", name) and _SECRET_NAME.search(name):
            yield value
        # These may be inside a word: in a URL, a header, or a shell's command.
        yield from (value for name, value in _ASSIGNMENT.findall(word) if _SECRET_NAME.search(name))
        yield from _LOGIN.findall(word)
        yield from _KNOWN_FORM.findall(word)
        if len(parts := word.split()) > 1:
            yield from _secrets(parts)


def masked(text: str, words: Sequence[str]) -> str:
    """The text, with *** for each credential that the command's words hold."""
    for secret in sorted(set(_secrets(words)), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return text
