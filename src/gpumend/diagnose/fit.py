"""Whether what `inspect` found would run on a card."""

from __future__ import annotations

from gpumend.diagnose import phrases
from gpumend.diagnose.coverage import coverage, describe, lacks_code
from gpumend.model.code import DeviceCode
from gpumend.model.inspection import Fit, Inspection, Runs
from gpumend.vendors.amd import tables as rocm


def fit(inspection: Inspection, name: str, arch: str) -> Fit:
    runs, reason = _judge(inspection, arch)
    lacking = [x.soname for x in inspection.needs if x.path is None or x.defect]
    if runs != "no" and inspection.gaps:
        runs, reason = (
            "unknown",
            f"{phrases.listed((gap.subject for gap in inspection.gaps), 3)} could not be read",
        )
    elif runs in ("yes", "jit") and lacking:
        reason += f"; it also needs {phrases.listed(lacking, 3)}"
    return Fit(name, arch, runs, reason)


def _judge(inspection: Inspection, arch: str) -> tuple[Runs, str]:
    codes = [DeviceCode(binary.path, binary.code) for binary in inspection.binaries if binary.code]
    if codes and all(binary.kind == "GPU code" for binary in inspection.binaries):
        # Loose code objects are alternatives, one for each architecture.
        codes = [
            DeviceCode(inspection.path, tuple(group for code in codes for group in code.groups))
        ]
    if not (codes := codes or list(inspection.linked_code)):
        return (
            "no-gpu-code",
            "it holds no GPU code; it may compile some, or load a library that has it",
        )
    main = max(codes, key=lambda code: code.count)
    lacking = [code for code in codes if lacks_code(code, arch)]
    if main in lacking and (
        len(lacking) == len(codes) or main.count > sum(c.count for c in codes) / 2
    ):
        reason = f"{phrases.base(main.path)} holds {describe(main)}"
        for override in rocm.overrides(arch):
            if override.status != "unsound" and not lacks_code(main, override.pose):
                reason += (
                    f"; HSA_OVERRIDE_GFX_VERSION={override.value} would make it run "
                    f"({override.status})"
                )
        return "no", reason
    if lacking:
        return (
            "partly",
            "there is no code for it in "
            f"{phrases.listed((phrases.base(c.path) for c in lacking), 4)}",
        )
    share = coverage(main, arch)
    if share.native < 0.5 * share.usable:
        return (
            "jit",
            "from portable code, which a driver as new as its toolkit compiles at first use",
        )
    return "yes", f"{phrases.base(main.path)} holds machine code for this card"
