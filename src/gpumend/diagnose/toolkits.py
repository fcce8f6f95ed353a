"""What the rules about compilers have in common."""

from __future__ import annotations

from gpumend.diagnose.machine_rules import vendor_rules
from gpumend.diagnose.situation import Situation
from gpumend.model.findings import Severity
from gpumend.model.machine import Gpu, Toolkit
from gpumend.model.names import Vendor
from gpumend.model.versions import release


def severity(situation: Situation) -> Severity:
    """A prebuilt framework needs no compiler, so beside one a toolkit's fault is only a note."""
    return "info" if situation.gpu_frameworks else "warning"


def selected(situation: Situation, kind: str) -> list[Toolkit]:
    """Gives the toolkits of that kind whose compiler a build would use."""
    return [t for t in situation.facts.toolkits if t.kind == kind and t.selected_by and t.compiler]


def cards_unknown_to(situation: Situation, vendor: Vendor, version: str | None) -> list[Gpu]:
    """Gives the cards for which that version of the vendor's compiler cannot compile."""
    gpus = (device.gpu for device in situation.devices(vendor))
    return [gpu for gpu in gpus if not vendor_rules(vendor).compiles_for(release(version), gpu)]
