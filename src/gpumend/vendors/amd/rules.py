"""The vendor's part in a diagnosis."""

from __future__ import annotations

from collections.abc import Sequence

from gpumend.diagnose.machine_rules import VendorRules
from gpumend.diagnose.stages import LogRule, Stage


class AmdRules(VendorRules):
    def log_rules(self, stage: Stage) -> Sequence[LogRule]:
        from gpumend.vendors.amd.log_rules import RULES

        return RULES.get(stage, ())


PART = AmdRules()
