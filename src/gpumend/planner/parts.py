"""The packages that make up a chosen stack."""

from __future__ import annotations

from collections.abc import Sequence

from gpumend.knowledge import builds, cuda_libraries, index_packages
from gpumend.model import requirements
from gpumend.model.actions import Packages
from gpumend.model.versions import dotted, release
from gpumend.planner.options import Option
from gpumend.planner.request import COMPANIONS, Request
from gpumend.planner.solver import provider
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia


def libraries(option: Option, chosen: Sequence[Option]) -> str:
    """Where its libraries come from. An extra that pins them would fight another's pins."""
    framework, giver = option.wish.framework, provider(chosen)
    if framework == "tensorflow":
        shares = len(chosen) > 1 and giver is not None
    else:
        shares = framework == "cupy" and giver not in (None, option)
    uses_extra = option.build.libraries in ("own", "unfound") and option.build.vendor == "nvidia"
    return "wheels" if shares and uses_extra else option.build.libraries


def _has_suffix(option: Option, request: Request) -> bool:
    """PyPI's torch has no suffix, so it does not meet a constraint that names one."""
    limits = map(requirements.parse, request.constraints)
    is_named = any(x.name in ("torch", *COMPANIONS) and "+" in x.specifier for x in limits)
    return option.wish.framework == "torch" and (is_named or not option.build.pypi)


def _index(option: Option, request: Request) -> str | None:
    build = option.build
    on_torchs = _has_suffix(option, request) and not build.find_links
    return build.index or (builds.torch_index(build.backend) if on_torchs else None)


def _named(option: Option, address: str, request: Request) -> list[str]:
    """All that the maker's index or page at `address` is to serve."""
    companions = [name for name, _ in option.companions]
    targets = [card.arch or "" for card in request.cards]
    needed = index_packages.needed(address, option.build, option.version, targets, companions)
    if option.wish.framework == "jax":  # it is pure Python, and only on PyPI
        return needed
    return [option.build.package, *companions, *needed]


def linked(chosen: Sequence[Option], request: Request) -> dict[str, str]:
    """For each requirement that is to come from a maker's list of files, the list's address."""
    return {
        line: url
        for option in chosen
        if (url := option.build.find_links) and not option.cost.by_hand
        for line in _named(option, url, request)
    }


def _own(option: Option, chosen: Sequence[Option], request: Request) -> list[str]:
    build = option.build
    if build.urls:
        python = request.python if request.python in build.pythons else build.pythons[-1]
        return [f"{build.package} @ {build.urls[build.pythons.index(python or '')]}"]
    template = build.extra if libraries(option, chosen) != "wheels" else None
    devices = [template.format(target=card.arch) for card in request.cards] if template else []
    # The suffix is what makes an installer replace another build of the same release.
    suffix = f"+{build.local or build.backend}" if _has_suffix(option, request) else ""
    lines = []
    for name, version in ((build.package, option.version), *option.companions):
        extras = [] if name == "torchaudio" else list(dict.fromkeys(devices))
        extras += option.wish.extras if name == build.package else ()
        listed = f"[{','.join(extras)}]" if extras else ""
        lines.append(f"{name}{listed}=={version}{suffix}")
    return lines


def _cuda_wheels(option: Option, chosen: Sequence[Option], request: Request) -> list[str]:
    """What its extra does not bring, or leaves too free."""
    build, kind = option.build, libraries(option, chosen)
    if build.vendor != "nvidia" or kind == "system":
        return []
    major, cudnn = build.toolkit[0], release(build.cudnn)[:2]
    lines = cuda_libraries.wheel_set(option.wish.framework, major) if kind == "wheels" else []
    offered = request.driver and driver_choice.offers(request.driver)
    if (
        option.wish.framework == "jax"
        and offered
        and offered >= (major,) >= (13,)
        and not provider(chosen)
    ):
        # JAX will not start unless CUPTI does, and a recent one calls into the driver to do so.
        lines.append(f"nvidia-cuda-cupti<{offered[0]}.{offered[1] + 1}")
    if not cudnn or (option.pins_libraries and kind != "wheels"):
        return lines
    dropped = (release(nvidia.first_cudnn_without(card.arch)) for card in request.cards)
    before = min(filter(None, dropped), default=(99,))
    if kind == "wheels" or before[0] == cudnn[0]:
        limit = before if before[0] == cudnn[0] else (cudnn[0] + 1,)
        lines.append(f"nvidia-cudnn-cu{major}>={dotted(cudnn)},<{dotted(limit)}")
    return lines


def packages(chosen: Sequence[Option], request: Request) -> Packages:
    """Options that have to be built or fetched by hand bring only what they depend on."""
    lines = []
    for option in chosen:
        lines += [] if option.cost.by_hand else _own(option, chosen, request)
    for option in chosen:
        lines += [*option.limits, *_cuda_wheels(option, chosen, request)]
    toolkit = chosen[0].build.toolkit
    indexes = [(option, url) for option in chosen if (url := _index(option, request))]
    links = linked(chosen, request)
    return Packages(
        install=tuple(dict.fromkeys([*lines, *request.others])),
        indexes=tuple(dict.fromkeys(url for _, url in indexes)),
        find_links=tuple(dict.fromkeys(links.values())),
        from_indexes=tuple(
            line for option, url in indexes for line in _named(option, url, request)
        ),
        from_links=tuple(links),
        options=request.options,
        constraints=request.constraints,
        stack=({"nvidia": "cuda", "amd": "rocm"}.get(request.vendor, ""), (*toolkit, 0)[0]),
    )
