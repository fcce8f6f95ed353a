"""Quoting for each shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from gpumend.quoting import for_powershell

SHELLS = ("bash", "zsh", "fish", "powershell")


def quote(shell: str, word: str) -> str:
    if shell == "powershell":
        return for_powershell(word)
    if shell == "fish":
        return "'" + re.sub(r"(['\\])", r"\\\1", word) + "'"
    return f"'{word}'" if word.startswith("=") and shlex.quote(word) == word else shlex.quote(word)


def assignment(shell: str, name: str, value: str | None) -> str:
    """Gives the command that sets a variable, or for None unsets it."""
    if shell == "powershell":
        if value is None:
            return f"Remove-Item Env:{name} -ErrorAction SilentlyContinue"
        # In ASCII, since PowerShell reads a program's output in the console's code page.
        parts = re.split(r"([^\0-\x7f])", value)
        words = (
            f"[char]::ConvertFromUtf32({ord(part)})" if odd % 2 else quote(shell, part)
            for odd, part in enumerate(parts)
        )
        return f"$env:{name} = {' + '.join(words)}"
    if shell == "fish":
        return f"set -e {name};" if value is None else f"set -gx {name} {quote(shell, value)};"
    return f"unset {name};" if value is None else f"export {name}={quote(shell, value)};"


def for_cmd(words: Iterable[str]) -> str:
    """Gives a command that both cmd and PowerShell take, for a person to type."""
    return " ".join(w if re.fullmatch(r"[\w./:+-]+", w) else f'"{w}"' for w in words)


def described(changes: Mapping[str, str | None], before: Mapping[str, str]) -> Iterator[str]:
    """Describes each change. Of a list that was added to, only the new part is shown."""
    for name, value in changes.items():
        old = before.get(name)
        if value is None:
            yield f"{name} is unset"
        elif old and value.endswith(old):
            yield f"{name}={value.removesuffix(old)}..."
        else:
            yield f"{name}={value}"
