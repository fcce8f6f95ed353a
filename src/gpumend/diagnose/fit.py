"""Whether what `inspect` found would run on a card."""

from __future__ import annotations

from gpumend.diagnose import phrases
from gpumend.diagnose.coverage import coverage, describe, lacks_code
from gpumend.diagnose.machine_rules import vendor_rules
from gpumend.knowledge.targets import maker_of
from gpumend.model.code import DeviceCode
from gpumend.model.inspection import Fit, Inspection, Runs


def fit(inspection: Inspection, name: str, arch: str) -> Fit:
    runs, reason = _judge(inspection, arch)
    lacking = [x.soname for x in inspection.needs if x.path is None or x.defect]
    if runs != "no" and inspection.gaps:
        unread = phrases.listed((gap.subject for gap in inspection.gaps), 3)
        runs, reason = "unknown", f"{unread} could not be read"
    elif runs in ("yes", "jit") and lacking:
        reason += f"; it also needs {phrases.listed(lacking, 3)}"
    return Fit(name, arch, runs, reason)


def _codes(inspection: Inspection) -> list[DeviceCode]:
    codes = [DeviceCode(binary.path, binary.code) for binary in inspection.binaries if binary.code]
    if codes and all(binary.kind == "GPU code" for binary in inspection.binaries):
        # Loose code objects are alternatives, one for each architecture.
        groups = tuple(group for code in codes for group in code.groups)
        return [DeviceCode(inspection.path, groups)]
    return codes or list(inspection.linked_code)


def _judge(inspection: Inspection, arch: str) -> tuple[Runs, str]:
    codes = _codes(inspection)
    if not codes:
        reason = "it holds no GPU code; it may compile some, or load a library that has it"
        return "no-gpu-code", reason
    main = max(codes, key=lambda code: code.count)
    lacking = [code for code in codes if lacks_code(code, arch)]
    is_the_bulk = main.count > sum(code.count for code in codes) / 2
    if main in lacking and (is_the_bulk or len(lacking) == len(codes)):
        workarounds = vendor_rules(maker_of(arch)).workarounds(main, arch)
        return "no", "; ".join([f"{phrases.base(main.path)} holds {describe(main)}", *workarounds])
    if lacking:
        names = phrases.listed((phrases.base(code.path) for code in lacking), 4)
        return "partly", f"there is no code for it in {names}"
    if coverage(main, arch).is_mostly_portable:
        reason = "from portable code, which a driver as new as its toolkit compiles at first use"
        return "jit", reason
    return "yes", f"{phrases.base(main.path)} holds machine code for this card"
