"""The small language of signatures.

Text and patterns are compared in lower case and without spaces, line ends or quotation marks, so a
message still matches after a terminal has wrapped it anywhere, even inside a word.
"""

from __future__ import annotations

import re
from functools import cached_property

_IGNORED = " \t\n\v'\"`|\xa0\u2018\u2019\u201c\u201d\u2502\u3000"
_WILDCARDS = {"**": ".{0,500}?", "*": ".{0,100}?", "~": "[a-z0-9_.+-]{0,40}", "#": "[0-9]{1,20}"}
_TOKEN = re.compile(r"(\*\*|[*~#]|\{[^}]*\})")


def squash(text: str) -> str:
    """Gives the form in which text and patterns are compared."""
    text = text.lower().replace("\\", "/").replace("\uff1a", ":")
    for character in _IGNORED:  # ten times as fast as str.translate
        text = text.replace(character, "")
    return text


def _regex(source: str) -> str:
    def part(token: str) -> str:
        if token.startswith("{"):
            return f"(?:{'|'.join(map(_regex, token[1:-1].split('|')))})"
        return _WILDCARDS.get(token) or re.escape(squash(token))

    return "".join(map(part, _TOKEN.split(source)))


class Pattern:
    """A pattern is compiled only when its longest fixed part occurs, as few do in one log."""

    def __init__(self, source: str) -> None:
        self.source = source
        literals = _TOKEN.split(source.lower())[::2]
        self.anchor = max(map(squash, literals), key=len)
        self.words = [word for literal in literals for word in re.findall("[a-z]{3,}", literal)]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(_regex(self.source))
