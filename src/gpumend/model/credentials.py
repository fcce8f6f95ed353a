"""Keeps credentials out of text. A placeholder, `${NAME}`, stands for a variable's value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "****"
# The second form is a password with a bare slash or hash, which a port is not taken for.
_LOGIN = re.compile(
    r"(?<=://)(?:[^/\s]+|[^/\s:@\[]+:(?!(?:[0-9]+|\$\{\w+\})/)[^\s@]{1,300})(?=@)",
)
_QUERY = re.compile(r"(?<=[^\s?]\?)[^\s#'\"`)]*[^\s#'\"`);,]")
# These hosts take a token as a part of the path.
_IN_PATH = re.compile(
    r"(anaconda\.(?:org|com|cloud)/(?:repo/)?t/|dl\.cloudsmith\.io/(?!public/|basic/)"
    r"|\.fury\.io/(?=[^/\s]+/[^/\s]+/?(?:[\s'\"]|$)))([^/\s]+)"
)
# At any other host, a long run of letters and digits in an index's path is taken for one.
_INDEX = re.compile(r"(https?://[^/\s]+/)([^\s?#'\"]{1,500})(?=/\+?simple\b)")
_OPAQUE = re.compile(r"(?=(?:[A-Za-z]*[0-9]){2})(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20}")
_HARMLESS_KEYS = ("ref", "rev", "branch", "tag", "version", "raw", "download", "format", "job")
_SHORTEST = 4  # a shorter value would be found all over a message


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """As in pip, the placeholder of a variable that is not set stays."""
    return PLACEHOLDER.sub(lambda match: variables.get(match[1], match[0]), text)


def replaced(text: str, stand_in: Callable[[str], str]) -> str:
    """The text with `stand_in(credential)` for each literal credential of each address in it."""

    def hide(value: str) -> str:
        is_open = PLACEHOLDER.sub("", value) in ("", MASK, "x-oauth-basic")
        return value if is_open else stand_in(value)

    def login(match: re.Match[str]) -> str:
        user, colon, password = match[0].partition(":")
        is_ssh_user = not colon and text.endswith("ssh://", 0, match.start())
        if is_ssh_user or (password and not PLACEHOLDER.sub("", password)):
            return match[0]
        if PLACEHOLDER.fullmatch(user):
            return user + colon + hide(password)
        return hide(match[0])  # the user's name may itself be the token

    def parameter(part: str) -> str:
        key, equals, value = part.partition("=")
        if not equals or not value.strip("="):
            return hide(part)
        return part if key in _HARMLESS_KEYS else f"{key}={hide(value)}"

    def index(match: re.Match[str]) -> str:
        parts = match[2].split("/")
        return match[1] + "/".join(hide(part) if _OPAQUE.search(part) else part for part in parts)

    result = _LOGIN.sub(login, text)
    result = _IN_PATH.sub(lambda match: match[1] + hide(match[2]), result)
    result = _INDEX.sub(index, result)
    return _QUERY.sub(lambda match: "&".join(map(parameter, match[0].split("&"))), result)


def found_in(text: str) -> list[str]:
    """The literal credentials of the addresses in a text."""
    found: list[str] = []

    def note(value: str) -> str:
        found.append(value)
        return MASK

    replaced(text, note)
    return found


def masked(text: str, known: Iterable[str] = ()) -> str:
    """The text without its addresses' credentials, and without the `known` ones anywhere."""
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, MASK)
    return replaced(text, lambda _: MASK)
