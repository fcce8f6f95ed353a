"""Keeps credentials out of text. A placeholder, `${NAME}`, stands for a variable's value.

What may be a credential is taken for one: hiding too much loses nothing, since the installer gets
the value back.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "****"
_StandIn = Callable[[str], str]

# An address from its host on, up to a space or to the next address.
_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!(?:https?|ssh|ftp|file|socks\w{1,2})://)\S)+")
_PORT = re.compile(r"(?:[0-9]{1,5}|\$\{\w+\})")
_NUMERIC_HOST = re.compile(r"(?:localhost|[0-9]+(?:\.[0-9]+){3}):[0-9]+|\[.*")
_VERSION_CONTROL = re.compile(r"(?:git|hg|svn|bzr)(?:\+\w+)?://$")
_QUERY = re.compile(r"(?<=[^\s?]\?)[^\s#'\"`)]*[^\s#'\"`);,]")
_FRAGMENT = re.compile(r"(?<=[^\s#]#)[^\s'\"`)]*[^\s'\"`);,]")
_HARMLESS_KEYS = frozenset(
    ("ref", "rev", "branch", "tag", "version", "raw", "download", "format", "job")
) | {"egg", "subdirectory", "md5", "sha1", "sha224", "sha256", "sha384", "sha512"}
# These hosts take a token of any shape as a part of the path.
_IN_PATH = re.compile(
    r"(anaconda\.(?:org|com|cloud)/(?:repo/)?t/|dl\.cloudsmith\.io/(?!public/|basic/)"
    r"|\.fury\.io/(?=[^/\s]+/[^/\s]+/?(?:[\s'\"]|$)))([^/\s]+)"
)
_WEB_PATH = re.compile(r"(https?://[^/\s]+/)((?:(?!https?://)[^\s?#'\"`);,])+)")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_KNOWN_TOKEN = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"  # a UUID
    r"|\b(?:gl(?:pat|dt)-|gh[opsu]_|github_pat_)[\w-]{20}"
)
# What comes before, and then a hash that names public content: PyPI's files, and commits.
_PUBLIC_HASH = re.compile(
    r"(?:/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}"
    r"|(?:/(?:archive|blob|commit|raw|resolve|tree)/|@|\.githubusercontent\.com/[^/]+/[^/]+/)"
    r"[0-9a-f]{40}|@sha256:[0-9a-f]{64})$"
)
_ARCHIVES = (".whl", ".whl.metadata", ".tar.gz", ".zip")
_SHORTEST = 4  # a shorter value would be found all over a message


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """Fills in the placeholders. As in pip, that of a variable which is not set stays."""
    return PLACEHOLDER.sub(lambda match: variables.get(match[1], match[0]), text)


def _hide(stand_in: _StandIn, value: str) -> str:
    is_open = PLACEHOLDER.sub("", value) in ("", MASK, "x-oauth-basic")
    return value if is_open else stand_in(value)


def _login_length(scheme: str, address: str) -> int:
    """Tells where the login at the start of an address ends, or gives 0 if it has none."""
    authority = address.partition("/")[0]
    user, _, host = authority.rpartition("@")
    before, at, after = address[len(authority) :].partition("@")
    _, colon, port = host.partition(":")
    if ":" in user or not (at and colon) or _NUMERIC_HOST.fullmatch(host):
        return len(user)
    # This is either user:pass/word@host, or host:port/path@revision.
    is_revision = before.endswith(".git") or (_VERSION_CONTROL.search(scheme) and "/" not in after)
    is_port = _PORT.fullmatch(port)
    if is_revision and (is_port or user):
        return len(user)
    if is_port and (PLACEHOLDER.fullmatch(port) or "=" in before.partition("?")[2]):
        return len(user)
    end_of_host = len(address) - len(after) + len(after.partition("/")[0])
    return address.rindex("@", 0, end_of_host)


def _without_login(hide: _StandIn, match: re.Match[str]) -> str:
    scheme = match.string[max(0, match.start() - 20) : match.start()]
    length = _login_length(scheme, match[0])
    login, rest = match[0][:length], match[0][length:]
    user, colon, password = login.partition(":")
    is_ssh_user = not colon and scheme.endswith("ssh://")
    if is_ssh_user or (password and not PLACEHOLDER.sub("", password)):
        return match[0]
    if PLACEHOLDER.fullmatch(user):
        return user + colon + hide(password) + rest
    return hide(login) + rest  # the user's name may itself be the token


def _looks_like_token(text: str) -> bool:
    for run in _LONG_RUN.findall(text):
        if 2 <= sum(map(str.isdigit, run)) < len(run):
            return True
    return _KNOWN_TOKEN.search(text) is not None


def _without_path_tokens(hide: _StandIn, match: re.Match[str]) -> str:
    parts, end = [], match.end(1)
    for part in match[2].split("/"):
        end += len(part)
        is_token = _looks_like_token(part) and not part.endswith(_ARCHIVES)
        if is_token and not _PUBLIC_HASH.search(match.string, max(match.start(), end - 300), end):
            parts.append(hide(part))
        else:
            parts.append(part)
        end += 1
    return match[1] + "/".join(parts)


def _without_value(hide: _StandIn, parameter: str) -> str:
    key, _, value = parameter.partition("=")
    if not value.strip("="):  # it is a bare token, which may be padded
        return hide(parameter)
    return parameter if key in _HARMLESS_KEYS else f"{key}={hide(value)}"


def _without_query_values(hide: _StandIn, match: re.Match[str]) -> str:
    return "&".join(_without_value(hide, parameter) for parameter in match[0].split("&"))


def _without_fragment_values(hide: _StandIn, match: re.Match[str]) -> str:
    is_anchor = "=" not in match[0] and not _looks_like_token(match[0])
    return match[0] if is_anchor else _without_query_values(hide, match)


def replaced(text: str, stand_in: _StandIn) -> str:
    """Puts `stand_in(credential)` in place of each literal credential of each address in a text."""
    hide = partial(_hide, stand_in)
    text = _AFTER_SCHEME.sub(partial(_without_login, hide), text)
    text = _IN_PATH.sub(lambda match: match[1] + hide(match[2]), text)
    text = _WEB_PATH.sub(partial(_without_path_tokens, hide), text)
    text = _FRAGMENT.sub(partial(_without_fragment_values, hide), text)
    return _QUERY.sub(partial(_without_query_values, hide), text)


def found_in(text: str) -> list[str]:
    """Lists the literal credentials of the addresses in a text."""
    found: list[str] = []

    def note(value: str) -> str:
        found.append(value)
        return MASK

    replaced(text, note)
    return found


def masked(text: str, known: Iterable[str] = ()) -> str:
    """Masks the credentials of a text's addresses, and the `known` ones wherever they are."""
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, MASK)
    return replaced(text, lambda _: MASK)
