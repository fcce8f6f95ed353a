"""Steps that replace a framework with the build that the planner picks for these cards."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.rivals import clear_the_way
from gpumend.diagnose.situation import Situation
from gpumend.knowledge import cards
from gpumend.knowledge.targets import OVERRIDE
from gpumend.model.actions import Remark
from gpumend.model.environment import Framework
from gpumend.model.findings import Step
from gpumend.model.machine import Gpu
from gpumend.model.versions import dotted, release
from gpumend.planner.request import COMPANIONS, Driver, Request, Wish
from gpumend.registry import PROGRAMS

if TYPE_CHECKING:  # the solver is imported only where there is something to solve
    from gpumend.planner.options import Option


def _card(gpu: Gpu) -> cards.Card:
    ids = (
        re.fullmatch(r"([0-9a-f]{4}):([0-9a-f]{4})", gpu.pci_id or "")
        if gpu.vendor == "intel"
        else None
    )
    listed = ids and cards.by_pci_id(int(ids[1], 16), int(ids[2], 16))
    return cards.Card(gpu.vendor, gpu.name, gpu.arch, listed.chip if listed else "", gpu.integrated)


def request_for(situation: Situation, vendor: str) -> Request:
    """This machine, with nothing asked of it yet."""
    host, environment = situation.host, situation.environment
    version, is_open, _ = situation.driver(vendor)
    return Request(
        wishes=(),
        cards=tuple(_card(seat.gpu) for seat in situation.seats(vendor)),
        system="wsl" if host.wsl else "windows" if host.system == "windows" else "linux",
        python=dotted(release(environment.version)[:2]) or None if environment else None,
        driver=Driver(version, is_open) if version and release(version) else None,
        host=host,
        described=False,
        toolkits=situation.facts.toolkits,
    )


def _wish(framework: Framework) -> Wish:
    companions = tuple((e.name, "") for e in framework.extensions if e.name in COMPANIONS)
    return Wish(framework.name, companions=companions, near=release(framework.version)[:3])


def choose(situation: Situation, framework: Framework, vendor: str) -> tuple[Request, list[Option]]:
    """The build nearest to the installed release."""
    from gpumend.planner.solver import solve

    request = request_for(situation, vendor)._replace(wishes=(_wish(framework),))
    return request, (solve(request) if request.cards and framework.name in PROGRAMS else None) or []


def gpu_build(situation: Situation, framework: Framework, vendor: str) -> tuple[Step, ...]:
    from gpumend.planner import parts

    request, chosen = choose(situation, framework, vendor)
    gpus = phrases.cards(seat.gpu for seat in situation.seats(vendor)) or "card"
    if not chosen or chosen[0].cost.by_hand:
        text = f"No wheel of {framework.name} serves the {gpus} as things are; see what would"
        return (Step(text, ("gpumend", "plan", framework.name)),)
    option, wanted = chosen[0], parts.packages(chosen, request)
    wanted = replace(wanted, install=tuple(map(packages.exact, wanted.install)))
    what = f"the {option.build.backend} build of {option.build.package} {option.version}"
    steps = [
        *clear_the_way(situation, wanted, {framework.name}),
        packages.change(situation, f"Install {what}, which serves the {gpus}", wanted),
    ]
    if option.cost.system_toolkit:
        stack = f"{'CUDA' if vendor == 'nvidia' else 'ROCm'} {dotted(option.build.toolkit)}"
        steps.insert(0, Step(f"Install {stack}, which the next build does not bring"))
    if option.override:
        text = f"Pose as {option.override.pose} ({option.override.status})"
        steps.append(shell.export(OVERRIDE, option.override.value, text).doing(Remark()))
    if option.cost.new_driver:
        steps.append(Step(f"It needs driver {option.window}").doing(Remark()))
    return tuple(steps)
