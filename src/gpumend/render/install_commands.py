"""A plan's pip commands for a shell, with its constraints, and with placeholders that it fills."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence

from gpumend import quoting
from gpumend.model.credentials import PLACEHOLDER
from gpumend.model.findings import Step
from gpumend.model.plan import PIP_INSTALL, Plan

_SWITCHES = ("--no-index", "--pre")


def is_install(step: Step) -> bool:
    return step.command[: len(PIP_INSTALL)] == PIP_INSTALL


def has_placeholders(words: Iterable[str]) -> bool:
    return any(map(PLACEHOLDER.search, words))


def variables(plan: Plan) -> list[str]:
    """Lists the names of the placeholders that a script for this plan fills."""
    words = (*plan.requirements, *plan.constraints, *plan.installer_options)
    return list(dict.fromkeys(name for word in words for name in PLACEHOLDER.findall(word)))


def paired(options: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each of pip's options with its value, which is empty for a switch."""
    words = iter(options)
    for flag in words:
        yield flag, "" if flag in _SWITCHES else next(words)


def _word(word: str, shell: str) -> str:
    parts = PLACEHOLDER.split(word)  # text and names by turns
    if shell == "powershell":
        parts[::2] = map(quoting.for_powershell, parts[::2])
        parts[1::2] = [f"$env:{name}" for name in parts[1::2]]
        return f"({' + '.join(parts)})" if parts[1:] else parts[0]
    parts[::2] = [shlex.quote(text) if text else "" for text in parts[::2]]
    parts[1::2] = [f'"${{{name}}}"' for name in parts[1::2]]
    return "".join(parts)


def filled_in(words: Iterable[str], shell: str) -> str:
    """Writes a command in which the shell expands the placeholders, and nothing else."""
    line = " ".join(_word(word, shell) for word in words)
    return f"& {line}" if shell == "powershell" else line


def _without_files(step: Step, plan: Plan) -> list[str]:
    """A script carries the constraints itself, since it may be run where their files are not."""
    words = list(step.command)
    for _ in plan.constraint_files:
        place = words.index("-c")
        del words[place : place + 2]
    return words


def for_sh(step: Step, plan: Plan) -> str:
    command = filled_in(_without_files(step, plan), "sh")
    if not plan.constraints:
        return f"{command} </dev/null"
    # pip fills in the placeholders of a file by itself.
    return f"printf '%s\\n' {shlex.join(plan.constraints)} | {command} -c /dev/stdin"


def for_powershell(step: Step, plan: Plan) -> Iterator[str]:
    command = filled_in(_without_files(step, plan), "powershell")
    for name in variables(plan):
        yield f"if (-not $env:{name}) {{ throw 'Set the variable {name} first.' }}"
    if not plan.constraints:
        yield command
        return
    lines = ", ".join(map(quoting.for_powershell, plan.constraints))
    yield "$constraints = [IO.Path]::GetTempFileName()"
    yield f"[IO.File]::WriteAllLines($constraints, [string[]]({lines}))"
    yield f"try {{ {command} '-c' $constraints }} finally {{ Remove-Item $constraints }}"
