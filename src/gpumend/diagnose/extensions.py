"""Whether a framework's compiled extensions have code for each card."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.coverage import holds, without_code
from gpumend.diagnose.situation import VENDOR_OF, Situation
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step


def extension_code(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        devices = situation.devices(VENDOR_OF[framework.backend or ""])
        if framework.code:  # where it has no code itself, its replacement brings new extensions
            devices = [d for d in devices if not without_code(framework.code, [d])]
        for extension in framework.extensions:
            if not extension.code or extension.backend != framework.backend:
                continue
            gpus = [d.gpu for d in devices if all(without_code(c, [d]) for c in extension.code)]
            if not gpus:
                continue
            label = f"{extension.name} {extension.version}".strip()
            archs = phrases.listed(gpu.arch or "" for gpu in gpus)
            text = f"Build {extension.name} again for {archs} if it supports that, or uninstall it"
            yield Finding(
                Cause.FRAMEWORK_NO_KERNEL_IMAGE,
                "error",
                f"The extension {label} has no code for your {phrases.cards(gpus)}.",
                tuple(map(holds, extension.code[:3])),
                (Step(text),),
                framework=framework.name,
            )
