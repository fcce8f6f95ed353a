"""Says why a stack was chosen, why not the obvious one, or why there is none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from packaging.version import Version

from gpumend.knowledge import builds, tables
from gpumend.knowledge.targets import runs
from gpumend.model import requirements
from gpumend.model.code import sm_number
from gpumend.model.versions import dotted, release
from gpumend.planner import parts, steps
from gpumend.planner.newer import is_beyond_tables
from gpumend.planner.options import STAGES, Miss, Option, candidates
from gpumend.planner.request import Request, Wish, card_name
from gpumend.planner.solver import Field, conflict, obstacle
from gpumend.vendors.amd import tables as rocm
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia
from gpumend.zluda import tables as zluda

_DOUBTS = {
    r"versions:|index\b": "the publication",
    "arch": "the architectures",
    "pythons": "the Pythons",
}


def _sentence(text: str) -> str:
    """A package's name keeps its small letter."""
    starts_plainly = text.startswith(("under ", "the "))
    return (text[0].upper() + text[1:] if starts_plainly else text).rstrip(".") + "."


def _nearest_misses(found: Field) -> list[str]:
    """Of the newest release that got furthest, with its other builds that fail on the card."""
    best, miss = max(found.misses, key=lambda pair: STAGES.index(pair[1].stage))
    same = [m for option, m in found.misses if option.version == best.version]
    furthest = [m.text for m in same if m.stage == miss.stage]
    if miss.stage == "python":
        furthest = furthest[:1]
    on_card = [m.text for m in same if m.stage == "card" and miss.stage in ("index", "driver")]
    newest, first = found.misses[0]
    is_dropped = first.stage == "system" != miss.stage and release(newest.version) > release(
        best.version
    )
    last = max(release(o.version) for o, m in found.misses if m.stage != "system" or o is best)
    ended = [
        f"For this vendor and system, GPU builds of {best.wish.framework} end at {dotted(last)}"
    ] * (is_dropped and last < release(newest.version))
    return list(dict.fromkeys([*furthest, *on_card, *ended]))


def _unpublished(wish: Wish, request: Request) -> str:
    known = sorted({o.version for o in candidates(wish.unpinned(), request)}, key=Version)
    if is_beyond_tables(wish):
        return (
            f"{wish} is newer than gpumend's tables of {tables.date()}, which end at {known[-1]}, "
            "so nothing is known of its builds."
        )
    if any(bound.is_prerelease for bound in requirements.bounds(wish.specifier)):
        return f"{wish} is a nightly or a pre-release, and gpumend's tables list only releases."
    return f"No GPU build of {wish} is known; gpumend's tables go from {known[0]} to {known[-1]}."


def why_none(request: Request, fields: Sequence[Field]) -> list[str]:
    reasons = list(filter(None, [obstacle(request)]))
    if reasons and (request.vendor != "nvidia" or len({c.vendor for c in request.cards}) > 1):
        return reasons
    for wish, found in zip(request.wishes, fields, strict=True):
        if not found.options:
            reasons += _nearest_misses(found) if found.misses else [_unpublished(wish, request)]
    if any(miss.stage == "card" for found in fields for _, miss in found.misses) and reasons:
        reasons += _unsound(request)
    for one, other in combinations(fields, 2) if not reasons else ():
        pairs = [(a, b) for a in one.options for b in other.options]
        if all(conflict(a, b) for a, b in pairs):
            # The nearest miss is between builds for the same major version of CUDA.
            a, b = min(pairs, key=lambda p: p[0].build.toolkit[:1] != p[1].build.toolkit[:1])
            reasons.append(f"{conflict(a, b)}, and no other builds of them agree either")
    return list(map(_sentence, reasons or ["No choice of builds suits all of them at once"]))


def _unsound(request: Request) -> Iterator[str]:
    for card in dict.fromkeys(request.cards):
        overrides = rocm.overrides(card.arch)
        if request.system != "linux" and overrides:
            yield f"{steps.OVERRIDE} works only on Linux"
        elif overrides and all(override.status == "unsound" for override in overrides):
            yield f"{steps.OVERRIDE}={overrides[0].value} is unsound here. {overrides[0].note}"
        elif retired := rocm.retired(card.arch):
            yield f"ROCm has retired {card.arch}: {retired}"


def _serves(option: Option, request: Request) -> Iterator[str]:
    for card in dict.fromkeys(request.cards):
        arch = card.arch or ""
        held = [target for target in option.build.archs if runs(target, arch)]
        if option.build.vendor == "intel":
            yield f"PyTorch validates its xpu build on the {card.name}."
        elif option.override and card.arch != option.override.pose:
            yield (
                f"{option} has no code for the {card_name(card)}, and no confirmed build of "
                f"{option.wish} "
                f"has. With {steps.OVERRIDE}={option.override.value} it runs the "
                f"{option.override.pose} code; that override is {option.override.status}."
            )
        elif held:
            best = max(held, key=lambda target: sm_number(target.rstrip("af")) or 0)
            needless = ", so no override is needed" * (option.build.vendor == "amd")
            yield f"{option} has {best} code, which runs on the {card_name(card)}{needless}."


def _obvious(
    option: Option, found: Field, chosen: Sequence[Option], request: Request
) -> str | None:
    """What is wrong with what pip would install, or with the newest release."""
    wish = option.wish
    if wish.framework == "torch" and request.system == "windows":
        return "Plain `pip install torch` would give a CPU build on Windows."
    if wish.framework == "torch" and request.vendor != "nvidia":
        return "Plain `pip install torch` would give a CUDA build, which cannot use this card."
    rivals: list[tuple[Option, Miss | None]] = [(rival, None) for rival in found.options]
    rivals += [
        pair for pair in found.misses if pair[1].stage not in ("system", "backend", "companion")
    ]
    # Where another framework holds it back, that is the reason, whatever else a newer one lacks.
    for rival in found.options:
        clash = next(filter(None, (conflict(rival, o) for o in chosen if o is not option)), None)
        if clash and release(rival.version) > release(option.version):
            return f"Not a newer {wish.framework}: {clash}."
    rival, miss = max(rivals, key=lambda r: (release(r[0].version), r[0].build.pypi, not r[1]))
    if (rival.version, rival.build) == (option.version, option.build):
        wrong = [m.text for o, m in rivals if m and option.recipe and o.version == option.version]
        return f"Not its published wheel: {wrong[0]}." if wrong else None
    clashes = (conflict(rival, other) for other in chosen if other is not option)
    why = miss.text if miss else next(filter(None, clashes), None) or _dearer(rival, option)
    which = (
        "pip's own choice" if rival.build.pypi and rival.version == option.version else "the newest"
    )
    return f"Not {which}: {why}." if why else None


def _dearer(rival: Option, option: Option) -> str | None:
    costs = (
        "needs an override, or is known only from reports",
        "has to be built or fetched by hand",
        f"needs driver {rival.window}",
        "needs a toolkit on the system",
        "has a known defect on this card",
    )
    worse = (text for text, a, b in zip(costs, rival.cost, option.cost, strict=True) if a > b)
    return next((f"{rival} {text}" for text in worse), None)


def why(chosen: Sequence[Option], fields: Sequence[Field], request: Request) -> Iterator[str]:
    for option in chosen:
        yield from _serves(option, request)
    if wanted := steps.window(chosen):
        driver = request.driver
        if driver and wanted.admits(driver):
            offered, built = driver_choice.offers(driver), max(o.build.toolkit for o in chosen)
            how = f", since any driver for CUDA {built[0]} runs its machine code"
            yield f"Driver {driver.version} can stay{how * bool(offered and offered < built)}."
        else:
            yield f"It needs driver {wanted}{f', not {driver.version}' if driver else ''}."
    for option in chosen:
        kind, build = parts.libraries(option, chosen), option.build
        if kind == "wheels":
            cudnn = f" and cuDNN {release(build.cudnn)[0]}" if build.cudnn else ""
            yield (
                f"{option.wish.framework} gets CUDA {build.toolkit[0]}{cudnn} as wheels in the "
                "environment: no toolkit, no root."
            )
        elif kind == "system":
            stack = "CUDA" if build.vendor == "nvidia" else "ROCm"
            yield f"{option} does not bring {stack} {dotted(build.toolkit)}, so that must be there."
    for option, found in zip(chosen, fields, strict=True):
        yield from filter(None, [_obvious(option, found, chosen, request)])


def warnings(chosen: Sequence[Option], request: Request) -> Iterator[str]:
    for option in chosen:
        yield from option.warnings
        if option.override and option.override.status != "sound":
            yield f"The override is unofficial. {option.override.note}"
        if option.recipe:
            wheel = next(
                b for b in builds.builds(option.wish.framework) if option.version in b.versions
            )
            yield from filter(None, [wheel.caveat, f"{option.recipe.warning}."])
        elif option.build.caveat:
            yield option.build.caveat
        doubted = [
            word for key, word in _DOUBTS.items() if re.search(key, option.build.unconfirmed or "")
        ]
        if doubted:
            yield f"No primary source confirms {' or '.join(doubted)} of {option}."
    if request.driver and request.system == "linux":
        yield from driver_choice.lagging(request.cards, request.driver)
    for card in dict.fromkeys(request.cards) if request.system == "wsl" else ():
        if (sm_number(card.arch) or 99) < nvidia.under_wsl().official_sm:
            yield f"NVIDIA does not support the {card.name} under WSL 2, though it may work."


def on_zluda(request: Request, chosen: Sequence[Option] | None) -> Iterator[str]:
    """It is what guides send Radeon owners on Windows to."""
    targets = [card.arch or "" for card in request.cards]
    is_served = all(re.fullmatch(zluda.needs().targets, target) for target in targets)
    if not (targets and is_served and request.system == "windows"):
        return
    if chosen and all(option.build.backend.startswith("rocm") for option in chosen):
        yield (
            "This native build serves better than a CUDA build on ZLUDA, which has no cuFFT or "
            "cuSOLVER, and only a part of cuDNN."
        )
    elif not chosen and all(wish.framework == "torch" for wish in request.wishes):
        yield "A CUDA build of torch may run in part on ZLUDA; see gpumend zluda --help."
