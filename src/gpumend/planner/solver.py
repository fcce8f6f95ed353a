"""Picks one option for each framework, so that they can share an environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from gpumend.model import requirements
from gpumend.model.versions import dotted, release
from gpumend.planner.options import Cost, Miss, Option, candidates, judge
from gpumend.planner.request import Request, Wish
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia


class Field(NamedTuple):
    """One wish's options, the best first, and its misses, the newest first."""

    options: list[Option]
    misses: list[tuple[Option, Miss]]


def _preference(option: Option, request: Request) -> tuple[object, ...]:
    """The greater is the better."""
    build, version, near = option.build, release(option.version), option.wish.near
    order = (version >= near, [-n for n in version[:2]] if version >= near else list(version[:2]))
    closeness = (version[:3] == near[:3], *order) if near else ()
    offered = request.driver and option.window and driver_choice.offers(request.driver)
    in_full = not offered or build.toolkit <= offered
    return (
        closeness,
        version[:3],
        build.pypi,
        not (build.index or build.find_links),
        build.libraries == "own",
        not build.unconfirmed,
        build.default,
        in_full,
        build.toolkit if in_full else [-n for n in build.toolkit],
        Version(option.version),
    )


def field(wish: Wish, request: Request) -> Field:
    found = Field([], [])
    ranked = sorted(candidates(wish, request), key=lambda o: Version(o.version), reverse=True)
    for candidate in ranked:
        try:
            found.options.append(judge(candidate, request))
        except Miss as miss:
            found.misses.append((candidate, miss))
    found.options.sort(key=lambda option: _preference(option, request), reverse=True)
    found.options.sort(key=lambda option: option.cost)
    return found


def provider(options: Sequence[Option]) -> Option | None:
    """The one whose pins decide which CUDA libraries they all get."""
    pinning = [option for option in options if option.pins_libraries]
    return min(pinning, key=lambda option: option.wish.framework != "torch", default=None)


def conflict(one: Option, other: Option) -> str | None:
    """Why two options cannot share an environment."""
    both = f"{one} and {other}"
    if not set(one.pythons) & set(other.pythons):
        return f"{both} have no Python in common"
    if one.build.vendor == "nvidia" and (why := _cuda_conflict(one, other)):
        return why
    if (one.override and one.override.value) != (other.override and other.override.value):
        return f"{both} need different values of HSA_OVERRIDE_GFX_VERSION"
    on_system = one.build.libraries == other.build.libraries == "system"
    if on_system and one.build.vendor == "amd" and one.build.toolkit[0] != other.build.toolkit[0]:
        return f"{both} need different major versions of ROCm"
    theirs = {pin.name: pin for pin in other.pins if not pin.name.startswith(("nvidia", "cuda"))}
    for pin in one.pins:
        rival = theirs.get(pin.name)
        if rival and not requirements.overlap(pin.specifier, rival.specifier):
            return f"{one} needs {pin}, and {other} needs {rival}"
    return None


def _cuda_conflict(one: Option, other: Option) -> str | None:
    if one.build.toolkit[0] != other.build.toolkit[0]:
        return f"{one} and {other} are for two major versions of CUDA, whose libraries collide"
    cudnns = {release(option.build.cudnn)[:1] for option in (one, other) if option.build.cudnn}
    if len(cudnns) > 1:
        return f"{one} needs cuDNN {one.build.cudnn}, and {other} needs cuDNN {other.build.cudnn}"
    if (giver := provider((one, other))) is None:
        return None
    taker = other if giver is one else one
    if giver.build.cudnn and release(giver.build.cudnn)[:2] < release(taker.build.cudnn)[:2]:
        return f"{giver} brings cuDNN {giver.build.cudnn}, and {taker} needs {taker.build.cudnn}"
    # JAX and CuPy for CUDA 12 and before accept any of its minor versions.
    is_strict = taker.wish.framework in ("tensorflow", "onnxruntime") or taker.build.toolkit >= (
        13,
    )
    if is_strict and giver.build.toolkit < taker.build.toolkit:
        return f"{giver} brings CUDA {dotted(giver.build.toolkit)}, too old for {taker}"
    return None


def combine(fields: Sequence[Field]) -> list[Option] | None:
    """The cheapest combination; among those, the one that is best for the earliest wish."""
    for ceiling in sorted({option.cost for found in fields for option in found.options}):
        if chosen := _search([_within(found.options, ceiling) for found in fields]):
            return chosen
    return None


def _within(options: list[Option], ceiling: Cost) -> list[Option]:
    """Patches that differ in nothing that could clash are tried once."""
    distinct: dict[object, Option] = {}
    for option in options:
        if option.cost <= ceiling:
            distinct.setdefault((id(option.build), option.pythons, *option.pins), option)
    return list(distinct.values())


def _search(domains: list[list[Option]]) -> list[Option] | None:
    if not domains:
        return []
    for option in domains[0] if all(domains) else ():
        rest = [[o for o in domain if not conflict(option, o)] for domain in domains[1:]]
        if (chosen := _search(rest)) is not None:
            return [option, *chosen]
    return None


def obstacle(request: Request) -> str | None:
    """What rules out every build of every framework."""
    vendors = {card.vendor for card in request.cards}
    if request.host.machine.lower() not in ("x86_64", "amd64", ""):
        return f"gpumend's tables list builds for x86-64 only, and this is {request.host.machine}."
    for card in request.cards:
        if nvidia.is_beside_arm(card.name, card.arch):
            return (
                f"gpumend's tables list builds for x86-64 only, and the {card.name} comes with an "
                "Arm processor; use NVIDIA's builds or containers for it."
            )
    if "apple" in vendors:
        return "An Apple GPU has neither CUDA nor ROCm; on macOS, plain torch uses it as 'mps'."
    if len(vendors) > 1:
        return "A build serves one vendor's cards, so these need an environment each."
    for card in request.cards:
        if card.arch is None and card.vendor != "intel":
            return f"The {card.name} has no known CUDA or ROCm architecture."
    return driver_choice.clash(request) if request.vendor == "nvidia" else None


def solve(request: Request) -> list[Option] | None:
    return None if obstacle(request) else combine([field(wish, request) for wish in request.wishes])
