"""The steps that install a chosen stack's packages, and some that all vendors word alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gpumend.knowledge.builds import Build, Libraries
from gpumend.model.actions import Command, Packages
from gpumend.model.facts import Variable
from gpumend.model.findings import Step
from gpumend.model.plan import PIP_INSTALL
from gpumend.planner.candidates import Candidate
from gpumend.planner.request import Request


def pip_install(request: Request, *arguments: str) -> Command:
    constraints = (word for path in request.constraint_files for word in ("-c", path))
    return (*PIP_INSTALL, *arguments, *constraints)


def prerequisites(
    chosen: Sequence[Candidate], toolkit_step: Callable[[Build], Step] | None = None
) -> Iterator[Step]:
    """Yields what the builds need on the system: what their rows say, or else a toolkit."""
    for build in (candidate.build for candidate in chosen):
        if build.needs:
            yield Step(f"It needs: {build.needs.rstrip('.')}")
        elif toolkit_step and build.libraries is Libraries.SYSTEM:
            yield toolkit_step(build)


def export(variable: Variable, purpose: str) -> Step:
    command = ("export", f"{variable.name}={variable.value}")
    return Step(f"{purpose}, for this environment only", command)


def install(chosen: Sequence[Candidate], request: Request, wanted: Packages) -> Iterator[Step]:
    for candidate in chosen:
        if candidate.build.manual:
            page = candidate.build.find_links
            yield Step(f"Download the wheel of {candidate} from {page}, and install that file")
    if not wanted.install:
        return
    text, printed = "In a virtual environment, install the packages", wanted
    if wanted.find_links and request.others:
        # A plain list of files cannot be narrowed, so the user's packages are not sought in it.
        stack = tuple(line for line in wanted.install if line not in request.others)
        command = pip_install(request, *replace(wanted, install=stack).arguments)
        yield Step("In a virtual environment, install the maker's builds", command)
        text, printed = "Install the other packages", replace(wanted, find_links=())
    yield Step(text, pip_install(request, *printed.arguments)).doing(wanted)
