"""The repairs as variables for one process, with nothing changed on disk."""

from __future__ import annotations

import io
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gpumend.diagnose import repairs
from gpumend.model.actions import Assign, Load, PointXla, Remark
from gpumend.model.facts import Variable, Variables
from gpumend.model.findings import Finding, Report, Step
from gpumend.model.log import Explanation
from gpumend.model.settings import SELECTORS
from gpumend.probes.python.interpreter import python_in
from gpumend.probes.python.settings import read_settings
from gpumend.probes.reader import Reader
from gpumend.repair.variables.deliberate import why_deliberate
from gpumend.repair.variables.settings import settings_for
from gpumend.settings import manifest
from gpumend.target import Target

_MOST_REPAIRS = 12
_LOADER_FAULTS = (0xC0000135, 0xC000007B, 0xC06D007E)  # absent, unusable, absent when called
_WITHOUT_HOOK = {"GPUMEND_SETTINGS": "off"}  # a program that is not Python would not have it


class Launch(NamedTuple):
    variables: dict[str, str]
    changes: dict[str, str | None]  # None where one is unset
    report: Report  # with them
    wrap: Callable[[Sequence[str]], Sequence[str]] = tuple  # makes the command that starts one
    obstacles: Sequence[Finding] = ()  # which keep it from starting
    is_zluda: bool = False
    notes: Sequence[str] = ()

    def listed(self) -> Variables:
        given = self.changes.items()
        return Variables(
            tuple(Variable(name, value) for name, value in given if value is not None),
            tuple(name for name, value in given if value is None),
        )


def own_variables() -> dict[str, str]:
    """As they were given: Python adds LC_CTYPE to its own where the locale is C."""
    variables = dict(os.environ)
    given = Reader().data("/proc/self/environ")
    if given is not None and b"\0LC_CTYPE=" not in b"\0" + given:
        variables.pop("LC_CTYPE", None)
    return variables


def python_of(program: str) -> str | None:
    """The Python that a command runs, where its place tells."""
    path = shutil.which(program) or ""
    folder = os.path.dirname(os.path.abspath(path))
    for prefix in (os.path.dirname(folder), folder) if path else ():
        is_inside = any(os.path.exists(f"{prefix}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
        if is_inside and any(map(os.path.lexists, (python_in(prefix), f"{prefix}/python.exe"))):
            return prefix
    return None


def _with(step: Step, variables: dict[str, str]) -> dict[str, str]:
    action, changed = step.action, dict(variables)
    if isinstance(action, PointXla) or (isinstance(action, Load) and os.name == "nt"):
        return manifest.applied(settings_for(action, None, None, os.sep), os.sep, variables)
    if isinstance(action, Remark):
        return changed
    if step.command[:1] == ("export",):
        changed.update(word.partition("=")[::2] for word in step.command[1:])
    elif step.command[:1] == ("unset",):
        changed.pop(step.command[1], None)
    elif isinstance(action, Load):  # what leads to the wrong copy is no variable
        changed["LD_PRELOAD"] = ":".join(filter(None, [*action.paths, changed.get("LD_PRELOAD")]))
    return changed


def _has_overruling_hook(target: Target) -> bool:
    settings = read_settings(Reader(), target.interpreter, os.environ)
    return any(setting.overrules_a_choice for setting in settings.entries)


def prepare(target: Target) -> Launch:
    original = variables = own_variables()
    now = target.examine({**variables, **_WITHOUT_HOOK})
    tried: list[Finding] = []
    while len(tried) < _MOST_REPAIRS:
        untried = (
            r for r in repairs.repairs(now.report) if r.is_settings and r.finding not in tried
        )
        if (repair := next(untried, None)) is None:
            break
        tried.append(repair.finding)
        names = [step.action.name for step in repair.steps if isinstance(step.action, Assign)]
        prefix = now.facts.environment.prefix if now.facts.environment else None
        if any(why_deliberate(name, now.facts.host, prefix, is_asked=False) for name in names):
            continue
        changed = variables
        for step in repair.steps:
            changed = _with(step, changed)
        after = target.examine({**changed, **_WITHOUT_HOOK})
        harm = repairs.harm(now.report, after.report, [repair.finding.framework])
        if repairs.has_helped(repair.finding, now.report, after.report) and not harm:
            variables, now = changed, after
    if _has_overruling_hook(target) and any(name in variables for name in SELECTORS):
        variables = {**variables, "GPUMEND_SETTLED": "1"}  # with which that hook keeps any value
    return Launch(variables, _difference(original, variables), now.report)


def on_zluda(target: Target, runtime: str | None) -> Launch:
    from gpumend.repair.zluda.launch import ZludaRun

    variables, now = own_variables(), target.examine()
    run = ZludaRun(now.facts, runtime)
    changes = {} if run.obstacles else run.changes(variables)
    notes = run.notes()
    return Launch(
        {**variables, **changes}, {**changes}, now.report, run.wrap, run.obstacles, True, notes
    )


def why_unstarted(program: str, status: int, launch: Launch) -> list[str]:
    """Windows ends a program that lacks a DLL with a status, and no word of which."""
    path = shutil.which(program, path=launch.variables.get("PATH"))
    if status not in _LOADER_FAULTS or path is None:
        return []
    from gpumend.binaries.dll_loader import DllProcess, is_api_set
    from gpumend.systems.windows.host import read_dll_search

    process = DllProcess(read_dll_search(launch.variables), os.path.dirname(os.path.abspath(path)))
    process.load(os.path.abspath(path), "standard")
    for dll in list(process.dlls.values()) if status == _LOADER_FAULTS[-1] else ():
        for name in dll.image.delayed if dll.image and not dll.is_the_systems else ():
            if not is_api_set(name):
                process.load(name, "standard", dll.name)
    return [
        f"{dll.needed_by} needs {dll.name}, "
        + (f"and {dll.path} is unusable: {dll.defect}" if dll.path else "which is not found")
        for dll in process.failures
    ]


def _difference(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


def explain_failure(output: bytes, target: Target, launch: Launch) -> Explanation | None:
    """None unless the output itself shows a fault."""
    from gpumend.diagnose.explain.conclude import conclude
    from gpumend.logs.read import read_log

    log = read_log(io.BytesIO(output.decode(errors="replace").replace("\0", "").encode()))
    if conclude(log).verdict != "broken":
        return None
    if launch.is_zluda:  # where a CUDA build on an AMD card is no fault
        return conclude(log)
    return conclude(log, target.examine(launch.variables).report)
