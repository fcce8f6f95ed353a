"""Which XPU builds serve Intel's cards. The section `xpu` of a program's builds.json lists them."""

from __future__ import annotations

from collections.abc import Sequence

from gpumend.diagnose.system_commands import commands_of
from gpumend.knowledge import builds
from gpumend.model.findings import Step
from gpumend.model.names import System, Vendor
from gpumend.model.plan import Stack
from gpumend.model.versions import dotted, release
from gpumend.planner import steps
from gpumend.planner.candidates import Candidate, Hurdle, Rejection
from gpumend.planner.interfaces import VendorPlan, VendorPlanning
from gpumend.planner.request import Request

_RUNTIME = Step("Install Intel's GPU compute runtime (Level Zero), unless it is there")


class IntelPlanning(VendorPlanning):
    stack = "XPU"
    needs_architecture = False

    def judge(self, candidate: Candidate, request: Request) -> Candidate:
        program = candidate.program
        validated = [row for row in builds.rows(program.name, "xpu") if request.system in row["os"]]
        for card in request.cards:
            firsts = [release(row["from"]) for row in validated if card.chip in row["chips"]]
            if not firsts:
                system = request.system_planning.title
                text = f"{program.title} does not support the {card.name} on {system}"
                raise Rejection(Hurdle.SYSTEM, text)
            if release(candidate.version) < min(firsts):
                text = f"{program.title} supports the {card.name} from {dotted(min(firsts))}"
                raise Rejection(Hurdle.CARD, text)
        return candidate

    def complete(self, chosen: Sequence[Candidate], request: Request) -> VendorPlan:
        driver_steps: tuple[Step, ...] = (_RUNTIME,)
        if request.system is not System.LINUX:
            driver_steps = commands_of(request.system).driver_steps(Vendor.INTEL)
        return VendorPlan(
            Stack(chosen[0].build.backend),
            reasons=tuple(
                f"{candidate.program.title} validates its xpu build on the {card.name}."
                for candidate in chosen
                for card in request.cards
            ),
            steps=(*driver_steps, *steps.prerequisites(chosen)),
        )


PART = IntelPlanning()
