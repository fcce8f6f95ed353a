"""The steps that put a chosen stack in place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpumend.knowledge import builds, cuda_libraries
from gpumend.knowledge.builds import Recipe
from gpumend.model.actions import Assign, Packages
from gpumend.model.code import sm_number
from gpumend.model.facts import Variable
from gpumend.model.findings import Step
from gpumend.model.plan import PIP_INSTALL
from gpumend.model.versions import dotted, release
from gpumend.planner.options import Option, has_toolkit
from gpumend.planner.request import Request
from gpumend.vendors.nvidia import driver_choice
from gpumend.vendors.nvidia import tables as nvidia

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def window(chosen: Sequence[Option]) -> driver_choice.DriverRange | None:
    windows = [option.window for option in chosen if option.window]
    return max(windows, key=lambda window: window.least, default=None)


def conda(chosen: Sequence[Option], request: Request) -> tuple[str, ...]:
    """conda-forge's toolkit has no compiler and no headers, so it serves only prebuilt code."""
    needy = [o for o in chosen if o.build.libraries == "system" and o.build.vendor == "nvidia"]
    if len(needy) != 1 or needy[0].wish.framework not in ("tensorflow", "onnxruntime"):
        return ()
    build = needy[0].build
    return cuda_libraries.from_conda(build.toolkit, release(build.cudnn), request.wheel_system)


def variables(chosen: Sequence[Option], request: Request) -> tuple[Variable, ...]:
    found = {OVERRIDE: chosen[0].override.value} if chosen[0].override else {}
    for option in chosen:
        build = option.build
        on_system = build.libraries == "system" and request.system != "windows"
        if option.recipe:
            found |= option.recipe.environment
        elif on_system and build.vendor == "nvidia" and not conda(chosen, request):
            root = f"/usr/local/cuda-{dotted(build.toolkit)}"
            found |= {"CUDA_HOME": root, "LD_LIBRARY_PATH": f"{root}/lib64"}
    return tuple(Variable(*item) for item in found.items())


def needs_wheel_paths(chosen: Sequence[Option], request: Request) -> bool:
    kinds = {option.build.libraries for option in chosen}
    return request.system != "windows" and bool(kinds & {"wheels", "unfound"})


def steps(chosen: Sequence[Option], request: Request, wanted: Packages) -> Iterator[Step]:
    yield from _driver(chosen, request)
    for option in chosen:
        if option.build.needs:
            yield Step(f"It needs: {option.build.needs.rstrip('.')}")
        elif option.build.libraries == "system":
            yield _toolkit(option, chosen, request)
    for variable in variables(chosen, request):
        why = "Pose as a card that it has code for" if variable.name == OVERRIDE else ""
        text = why or f"Set {variable.name}"
        step = Step(
            f"{text}, for this environment only", ("export", f"{variable.name}={variable.value}")
        )
        yield step.doing(Assign(variable.name, variable.value) if why else None)
    for option in chosen:
        if option.recipe:
            yield from _from_source(option, option.recipe, request)
        elif option.build.manual:
            yield Step(
                f"Download the wheel of {option} from {option.build.find_links}, and install that "
                "file"
            )
    if wanted.install:
        yield from _install(wanted, request)
    if needs_wheel_paths(chosen, request):
        yield Step(
            "Show NVIDIA's wheels to the loader and to XLA; `gpumend install` does that for this "
            "environment alone, and --format sh prints the variables"
        )


def _pip(request: Request, *arguments: str) -> tuple[str, ...]:
    limits = (word for path in request.constraint_files for word in ("-c", path))
    return (*PIP_INSTALL, *arguments, *limits)


def _install(wanted: Packages, request: Request) -> Iterator[Step]:
    text, printed = "In a virtual environment, install the packages", wanted
    if wanted.find_links and request.others:
        # A plain list of files cannot be narrowed, so the user's packages are not sought in it.
        stack = tuple(line for line in wanted.install if line not in request.others)
        command = _pip(request, *replace(wanted, install=stack).arguments)
        yield Step("In a virtual environment, install the maker's builds", command)
        text, printed = "Install the other packages", replace(wanted, find_links=())
    yield Step(text, _pip(request, *printed.arguments)).doing(wanted)


def _driver(chosen: Sequence[Option], request: Request) -> Iterator[Step]:
    wanted, host = window(chosen), request.host
    if wanted and request.driver and wanted.admits(request.driver):
        return
    under_wsl = request.system == "wsl"
    if wanted and not request.driver and request.described:
        yield Step(f"If this shows driver {wanted}, skip the steps for the driver", ("nvidia-smi",))
    if request.vendor == "amd" and under_wsl:
        yield Step(builds.rocm_under_wsl().needs)
    elif request.system != "linux":
        yield from driver_choice.for_windows(request.vendor, str(wanted or ""), under_wsl=under_wsl)
    elif wanted:
        yield from driver_choice.install(host, wanted, request.driver)
    elif request.vendor == "intel":
        yield Step("Install Intel's GPU compute runtime (Level Zero), unless it is there")
    elif request.described:
        yield Step(
            "The kernel's own amdgpu is the driver. Join the groups render and video "
            "(`sudo usermod -aG render,video $USER`), and log in again"
        )


def _toolkit(option: Option, chosen: Sequence[Option], request: Request) -> Step:
    build = option.build
    version = dotted(build.toolkit)
    if build.vendor == "amd":
        if has_toolkit(build, request):
            return Step(f"Keep ROCm {version}, which is installed")
        return Step(f"Install ROCm {version} from AMD's repository, without its kernel driver")
    cudnn = f" and cuDNN {build.cudnn}" * bool(build.cudnn)
    if packages := conda(chosen, request):
        command = ("conda", "install", "--channel", "conda-forge", *packages)
        return Step(
            f"Install CUDA {version}{cudnn}; in a conda environment that takes no root", command
        )
    place = "" if request.system == "windows" else f" in /usr/local/cuda-{version}"
    return Step(
        f"Install the CUDA {version} toolkit{cudnn} from NVIDIA's archive{place}, without the "
        "driver that it offers"
    )


def _from_source(option: Option, recipe: Recipe, request: Request) -> Iterator[Step]:
    numbers = filter(None, map(sm_number, option.build.archs))
    values = {
        "capabilities": ",".join(f"{number // 10}.{number % 10}" for number in numbers),
        "python": f"/usr/bin/python{request.python or option.pythons[0]}",
    }
    answers = [f"{name}={value.format(**values)}" for name, value in recipe.configure.items()]
    gcc = nvidia.max_gcc(release(recipe.cuda))
    folder = recipe.repository.rpartition("/")[2]
    yield Step(f"Install {recipe.tools}; CUDA {recipe.cuda} refuses a GCC after {gcc}")
    clone = ("git", "clone", "--depth", "1", "--branch", recipe.tag, recipe.repository)
    yield Step("Get the source", clone)
    yield Step("", ("cd", folder))
    text = f"Configure it for compute capability {values['capabilities']}, with no questions"
    yield Step(text, ("env", *answers, "./configure"))
    for number, command in enumerate(recipe.build):
        yield Step("" if number else "Build its wheel, as an ordinary user", tuple(command))
    wheels = f"--find-links={recipe.build[-1][-1]}"
    install = _pip(request, wheels, f"{option.build.package}=={option.version}", *request.options)
    yield Step(
        "In a virtual environment, install it, and leave this folder before you import it", install
    )
    yield Step("", ("cd", ".."))
