"""Judges each build of one framework against a request."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpumend.knowledge import builds, cuda_libraries, defects
from gpumend.knowledge.builds import Build, Recipe
from gpumend.knowledge.cards import Card
from gpumend.knowledge.targets import any_runs, runs
from gpumend.model import requirements
from gpumend.model.code import sm_number
from gpumend.model.releases import Published
from gpumend.model.versions import Release, dotted, release
from gpumend.planner.request import SYSTEMS, Request, Wish, card_name
from gpumend.programs.torch.companion_builds import companion
from gpumend.vendors.amd import tables as rocm
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia

# What a build can fail on, from the plainest to the nearest miss.
STAGES = ("system", "backend", "card", "index", "python", "companion", "packages", "driver")
_STACKS = {"nvidia": "CUDA", "amd": "ROCm", "intel": "XPU"}
# The others' PTX is of no use: their libraries, or their compilers, must know the card too.
_RUNS_FROM_PTX = ("tensorflow", "onnxruntime", "cupy")
# A native build wins; but one that may never have been published yields to a sound override.
_DOUBTS = {"sound": 1, "rumoured": 2, "unofficial": 3}


class Cost(NamedTuple):
    """What an option asks of its user, the worst first."""

    doubt: int = 0
    by_hand: bool = False
    new_driver: bool = False
    system_toolkit: bool = False
    defect: bool = False


class Option(NamedTuple):
    """One release of one build that serves the request."""

    wish: Wish
    build: Build
    version: str
    published: Published | None = None
    recipe: Recipe | None = None
    override: rocm.Override | None = None
    window: driver_choice.DriverRange | None = None
    companions: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()
    cost: Cost = Cost()

    def __str__(self) -> str:
        source = ", built from source" * bool(self.recipe)
        return f"{self.build.package} {self.version} ({self.build.backend}{source})"

    @property
    def pins(self) -> list[requirements.Requirement]:
        """On packages that other frameworks need too. Its CUDA is its own only on PyPI."""
        listed = self.published.requires if self.published else ()
        own = (line for line in listed if self.build.pypi or not line.startswith(("nv", "cu")))
        return [requirements.parse(line) for line in (*own, *self.limits)]

    @property
    def limits(self) -> tuple[str, ...]:
        """Requirements that its metadata lacks."""
        versions = {"version": release(self.version), "numpy": (2, 0)}
        predates = any("numpy" in d.parts for d in defects.matching(self.wish.framework, versions))
        return tuple(dict.fromkeys([*self.build.also, *["numpy<2"] * predates]))

    @property
    def pythons(self) -> tuple[str, ...]:
        is_ours = (
            self.build.pypi and self.published and self.published.package == self.build.package
        )
        listed = self.published.pythons(self.build.os) if self.published and is_ours else ()
        return tuple(p for p in self.build.pythons if p in listed or not listed)

    @property
    def pins_libraries(self) -> bool:
        """Whether it holds CUDA's libraries at the version that it was built with."""
        if self.wish.framework == "torch" or self.build.libraries == "system":
            return True
        exact = any(pin.specifier.startswith("==") and "cudnn" in pin.name for pin in self.pins)
        return exact and self.build.libraries != "wheels"

    @property
    def library_cuda(self) -> Release:
        newest = cuda_libraries.newest_in_wheels(self.build.toolkit[0])
        return self.build.toolkit if self.pins_libraries or not newest else newest


class Miss(Exception):
    """Why a build does not serve a request."""

    def __init__(self, stage: str, text: str) -> None:
        super().__init__(text)
        self.stage, self.text = stage, text


def matches(wish: Wish, version: str) -> bool:
    """2.14.0.600 and 2.15.0.post1 pass for the release that they begin with."""
    forms = {version, dotted(release(version)[:3])}
    return any(requirements.accepts(wish.specifier, form) for form in forms)


def candidates(wish: Wish, request: Request) -> Iterator[Option]:
    """Every release of every build that the wish names, for any system and vendor."""
    for build in builds.builds(wish.framework):
        records = builds.published(build.package)
        for version in build.versions:
            if matches(wish, version):
                yield Option(wish, build, version, records.get(version))
                for recipe in builds.recipes(wish.framework):
                    if recipe.version == version:
                        yield Option(
                            wish, _from_source(build, recipe, request), version, None, recipe
                        )
    for framework, build, published in request.newer:
        if framework == wish.framework and matches(wish, published.version):
            yield Option(wish, build, published.version, published)


def _from_source(build: Build, recipe: Recipe, request: Request) -> Build:
    families = ((card.arch, nvidia.architecture(card.arch)) for card in request.cards)
    known = [a for a, family in families if a and family and family.known_to(release(recipe.cuda))]
    backend = f"cu{recipe.cuda.replace('.', '')}"
    return replace(
        build,
        backend=backend,
        cudnn=recipe.cudnn,
        archs=tuple(dict.fromkeys(known)),
        ptx=None,
        urls=(),
        caveat=None,
        unconfirmed=recipe.unconfirmed,
    )


def judge(option: Option, request: Request) -> Option:
    """The option with its cost and warnings. Raises Miss."""
    build = option.build
    _system(option, request)
    if build.vendor == "nvidia":
        option = _cuda(option, request)
    elif build.vendor == "amd":
        option = _rocm(option, request)
    else:
        _xpu(option, request)
    if request.default_index_only and not build.pypi:
        raise Miss("index", f"{option} is not on PyPI")
    _python(option, request)
    option = _companions(option, request)
    for line in (*request.others, *request.constraints):
        theirs = requirements.parse(line)
        is_own = theirs.name == build.package and line in request.constraints
        if is_own and not requirements.accepts(theirs.specifier, option.version):
            raise Miss("packages", f"{option} does not meet your constraint {theirs}")
        for pin in option.pins:
            if pin.name == theirs.name and not requirements.overlap(
                pin.specifier, theirs.specifier
            ):
                raise Miss("packages", f"{option} needs {pin}, and you ask for {theirs}")
    if option.window:
        _driver(option, option.window, request)
    stays = not (option.window and request.driver) or option.window.admits(request.driver)
    cost = option.cost._replace(
        by_hand=bool(option.recipe or build.manual),
        new_driver=not stays,
        system_toolkit=build.libraries == "system" and not has_toolkit(build, request),
    )
    return option._replace(cost=cost)


def has_toolkit(build: Build, request: Request) -> bool:
    kind = "cuda" if build.vendor == "nvidia" else "rocm"
    return any(
        t.kind == kind and release(t.version)[:2] == build.toolkit[:2] for t in request.toolkits
    )


def _system(option: Option, request: Request) -> None:
    build, wanted = option.build, option.wish.backend
    if build.vendor != request.vendor or build.os != request.wheel_system:
        native = "native " * (request.system == "windows")
        stack = _STACKS.get(request.vendor, "GPU")
        raise Miss(
            "system", f"{option.wish} has no {stack} build for {native}{SYSTEMS[request.system]}"
        )
    if not any(name.startswith(wanted) for name in (build.backend, build.local or "")):
        same = (
            b
            for b in builds.builds(option.wish.framework)
            if (b.vendor, b.os) == (build.vendor, build.os)
        )
        offered = ", ".join(dict.fromkeys(b.backend for b in same if option.version in b.versions))
        raise Miss(
            "backend",
            f"{option.wish.framework} {option.version} is built for {offered}, not {wanted}",
        )


def _no_code(option: Option, card: Card) -> Miss:
    archs = option.build.archs
    held = ", ".join(archs) if archs else "nothing that its toolkit can compile"
    return Miss("card", f"{option} has no code for the {card_name(card)}: it holds {held}")


def _cuda(option: Option, request: Request) -> Option:
    build, framework = option.build, option.wish.framework
    least = nvidia.least_driver(build.toolkit, request.system)
    warnings, has_defect = [], False
    for card in request.cards:
        arch = card.arch or ""
        number = sm_number(arch) or 0
        native = any_runs(build.archs, arch)
        portable = framework in _RUNS_FROM_PTX and build.ptx and runs(build.ptx, arch)
        if not (native or portable):
            raise _no_code(option, card)
        if number < build.min_sm:
            raise Miss(
                "card", f"{option} needs sm_{build.min_sm} or later, unlike the {card_name(card)}"
            )
        versions = {"version": option.version, "cuda": dotted(build.toolkit), "sm": str(number)}
        for defect in defects.matching(framework, {k: release(v) for k, v in versions.items()}):
            if defect.severity == "error":
                raise Miss("card", f"{option} {defect.effect}")
            warnings.append(f"{option} {defect.effect}.")
            has_defect = True
        if not nvidia.libraries_serve(option.library_cuda, arch):
            cuda = dotted(option.library_cuda)
            raise Miss(
                "card", f"{option} needs CUDA {cuda}, which cannot serve the {card_name(card)}"
            )
        dropped = nvidia.first_cudnn_without(arch)
        if dropped and release(build.cudnn) >= release(dropped):
            raise Miss(
                "card", f"{option} needs cuDNN {build.cudnn}, which dropped the {card_name(card)}"
            )
        if not native:
            least = max(least, nvidia.least_driver(build.toolkit, request.system, for_ptx=True))
            warnings.append(
                f"{option} has only PTX for the {card_name(card)}, which the driver compiles at "
                "first use; that can take many minutes."
            )
    window = driver_choice.window((card.arch for card in request.cards), request.system, least)
    return option._replace(window=window, warnings=tuple(warnings), cost=Cost(defect=has_defect))


def _driver(option: Option, window: driver_choice.DriverRange, request: Request) -> None:
    needs = f"{option} needs driver {driver_choice.written(window.least)} or later"
    if window.last and nvidia.branch_of(window.least) > window.last:
        raise Miss("driver", f"{needs}, and the last for the {request.card_names} is {window.last}")
    if request.driver and request.driver.fixed and not window.admits(request.driver):
        raise Miss("driver", f"{needs}, not {request.driver.version}")


def _rocm(option: Option, request: Request) -> Option:
    build, cards = option.build, request.cards
    if request.system == "wsl":
        wsl = builds.rocm_under_wsl()
        if not (build.index and build.toolkit >= wsl.first):
            raise Miss(
                "system",
                f"under WSL 2, only AMD's own torch from ROCm {dotted(wsl.first)} is planned",
            )
        for card in (card for card in cards if card.arch not in wsl.targets):
            raise Miss("card", f"ROCm under WSL 2 does not support the {card_name(card)}")
    lacking = [card for card in cards if not any_runs(build.archs, card.arch or "")]
    if not lacking:
        is_rumoured = build.index and build.is_rumoured
        return option._replace(cost=Cost(_DOUBTS["rumoured"] if is_rumoured else 0))
    # The variable holds for every card, so each must be able to pose as the same target.
    for override in rocm.overrides(lacking[0].arch) if request.system == "linux" else ():
        poses = [
            next((o for o in rocm.overrides(card.arch) if o.pose == override.pose), None)
            for card in cards
            if card.arch != override.pose
        ]
        statuses = {pose.status if pose else "unsound" for pose in poses}
        if any_runs(build.archs, override.pose) and "unsound" not in statuses:
            worst = next((p for p in poses if p and p.status == "unofficial"), override)
            return option._replace(override=worst, cost=Cost(_DOUBTS[worst.status]))
    raise _no_code(option, lacking[0])


def _xpu(option: Option, request: Request) -> None:
    for card in request.cards:
        first = builds.first_torch_for(card.chip, request.system)
        if first is None:
            raise Miss(
                "system", f"PyTorch does not support the {card.name} on {SYSTEMS[request.system]}"
            )
        if release(option.version) < first:
            raise Miss("card", f"PyTorch supports the {card.name} from {dotted(first)}")


def _python(option: Option, request: Request) -> None:
    pythons = option.pythons
    if request.python and request.python not in pythons:
        span = pythons[0] if len(pythons) == 1 else f"{pythons[0]} to {pythons[-1]}"
        span = ", ".join(pythons) if pythons[0][0] != pythons[-1][0] else span
        verb = "builds" if option.recipe else "has wheels"
        raise Miss("python", f"{option} {verb} for Python {span}, not for {request.python}")
    name = "jaxlib" if option.wish.framework == "jax" else option.build.package
    record = builds.published(name).get(option.version) or option.published
    glibc = request.host.glibc
    if glibc and record and request.system != "windows" and release(record.glibc) > release(glibc):
        raise Miss("python", f"{option} needs glibc {record.glibc}, and this system has {glibc}")


def companion_of(option: Option, name: str, specifier: str = "") -> str | None:
    is_current = option.build.pypi or (13, 0) < option.build.toolkit < (14,)
    return companion(name, option.version, specifier, newest=is_current)


def _companions(option: Option, request: Request) -> Option:
    found = []
    for name, specifier in option.wish.companions:
        version = companion_of(option, name, specifier)
        if version is None:
            own = companion_of(option, name)
            instead = f"goes with {name} {own}, not {specifier}" if own else f"has no {name}"
            raise Miss("companion", f"torch {option.version} {instead}")
        pythons = builds.published(name)[version].pythons(option.build.os)
        if request.python and pythons and request.python not in pythons:
            raise Miss("companion", f"{name} {version} has no wheel for Python {request.python}")
        found.append((name, version))
    return option._replace(companions=tuple(found))
