"""Those of AMD's rules that hold over the facts of a log."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose.situation import Situation
from gpumend.diagnose.stages import LogRule, Stage
from gpumend.diagnose.visibility import hides_any_number
from gpumend.model.findings import Finding
from gpumend.model.log import Topic
from gpumend.vendors.amd import rocm_rules, visibility


def _masks(situation: Situation) -> Iterator[Finding]:
    if hides_any_number(situation):
        yield from visibility.hiding_masks(situation)


RULES = {
    Stage.DRIVER: (LogRule(_masks, (Topic.VARIABLE,)),),
    Stage.CODE: (
        LogRule(rocm_rules.wrong_override, (Topic.VARIABLE, Topic.CARD), anywhere=False),
        LogRule(rocm_rules.target_code, (Topic.BUILD, Topic.CARD), anywhere=False),
    ),
}
