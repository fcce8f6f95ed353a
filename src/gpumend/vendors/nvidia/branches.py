"""Whether the installed branch and flavour of NVIDIA's driver support each card."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.situation import Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu
from gpumend.model.names import Vendor
from gpumend.model.versions import release
from gpumend.vendors.nvidia import tables as nvidia
from gpumend.vendors.nvidia.installed import install_driver, installed_driver, sharing_a_driver
from gpumend.vendors.nvidia.visibility import is_driven

_REFUSALS = (
    "needs-open-module",
    "needs-closed-module",
    "needs-legacy-driver",
    "needs-newer-driver",
)


def why_unserved(situation: Situation, gpu: Gpu) -> str | None:
    version, is_open = installed_driver(situation)
    family = nvidia.architecture(gpu.arch)
    if family is None or gpu.pci_id is None or not release(version):  # Jetson has its own driver
        return None
    return family.why_not(release(version)[0], is_open)


def wrong_branch(situation: Situation) -> Iterator[Finding]:
    cards = situation.cards(Vendor.NVIDIA)
    reasons = {gpu: why for gpu in cards if (why := why_unserved(situation, gpu))}
    refusals: list[str] = []
    for event in situation.events("nvidia-loaded", *_REFUSALS):
        refusals = [] if event.kind == "nvidia-loaded" else [f"kernel log: {event.text}"]
    # The log speaks for cards that are newer than the table.
    if refusals and not reasons and not situation.kernel.module("nvidia").blocked_by:
        reasons = {gpu: refusals[0] for gpu in cards if not is_driven(gpu)}
    if not reasons:
        return
    version, is_open = installed_driver(situation)
    flavour = {True: " (open module)", False: " (proprietary module)", None: ""}[is_open]
    severity = situation.severity(reasons)
    if set(reasons) & set(sharing_a_driver(cards)):
        steps = install_driver(situation)
    elif situation.facts.cuda.status == 0 and severity == "error":
        steps = (Step("No one driver supports all these cards, so remove or hide the older"),)
    else:  # an old card kept for the screen, which programs do not get
        severity, steps = "warning", ()
    yield Finding(
        Cause.DRIVER_WRONG_BRANCH,
        severity,
        f"Driver {version or 'as installed'}{flavour} does not support the "
        f"{phrases.cards(reasons)}.",
        tuple(dict.fromkeys([*reasons.values(), *refusals])),
        steps,
        basis="table",
    )
