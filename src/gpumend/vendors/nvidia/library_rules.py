"""NVIDIA's user-space driver: the right copy must be found, and it must fit the module."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import shell, system
from gpumend.diagnose.advice.system import REBOOT, as_root
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Load, Remark, Run
from gpumend.model.causes import Cause
from gpumend.model.driver import DriverApi, DriverLibrary
from gpumend.model.findings import Finding, Step
from gpumend.model.versions import dotted, release

_NVML_MISMATCH = 18
_STATUS_NAMES = {
    2: "out of memory",
    3: "not initialised",
    34: "stub library",
    46: "device unavailable",
    100: "no device",
    101: "invalid device",
    214: "uncorrectable ECC error",
    304: "operating system call failed",
    802: "system not yet initialised",
    803: "driver and library mismatch",
    804: "forward compatibility not supported on this device",
    999: "unknown error",
}


def said(situation: Situation) -> tuple[str, ...]:
    """cuInit's failure, as evidence."""
    status = situation.facts.cuda.status
    name = f" ({_STATUS_NAMES[status]})" if status in _STATUS_NAMES else ""
    return (f"cuInit returns {status}{name}",) if status else ()


def found(library: DriverLibrary) -> str:
    return f"{library.path} is found through {library.via}"


def _real_copy(api: DriverApi) -> DriverLibrary | None:
    return next((other for other in api.others if other.kind in ("driver", "wsl")), None)


def _away_from(situation: Situation, api: DriverApi) -> tuple[Step, ...]:
    """Steps that get the driver's own copy loaded in place of the one that is."""
    assert api.library
    real = _real_copy(api)
    # NVML goes with it, since a folder of stubs has both.
    apis = (situation.facts.cuda, situation.facts.nvml)
    wrong = phrases.folder(api.library.path)
    beside = (_real_copy(a) for a in apis if a.library and phrases.folder(a.library.path) == wrong)
    instead = [copy.path for copy in beside if copy]
    steps = [shell.stop_loading(situation, api.library.path, api.library.via, instead)]
    if api.library.links_to and api.library.kind == "stub":  # its folder may hold much else
        link = api.library.path
        steps = [
            Step(
                "Remove the link to the stub",
                ("rm", link),
                root=link.startswith(("/usr", "/opt", "/lib")),
            ).doing(Load(tuple(instead)) if instead else None)
        ]
    if real is None:
        steps += _install_libraries(situation)
    elif not real.via:
        steps.append(
            Step(f"Then add {phrases.folder(real.path)} to LD_LIBRARY_PATH").doing(Remark())
        )
    return tuple(steps)


def _install_libraries(situation: Situation) -> tuple[Step, ...]:
    version = situation.kernel.module("nvidia").version
    command = (
        situation.distribution.install("driver_libraries", branch=dotted(release(version)[:1]))
        if version
        else ()
    )
    return (
        as_root(
            f"Install the libraries of driver {version or ''}".strip(), command, system.INSTALLS
        ),
    )


def not_found(situation: Situation) -> Iterator[Finding]:
    api = situation.facts.cuda
    if api.library and api.library.defect:
        evidence = (found(api.library), api.library.defect)
        steps = _away_from(situation, api) if _real_copy(api) else _install_libraries(situation)
        yield Finding(
            Cause.LIBRARY_CORRUPT,
            "error",
            "The driver's libcuda.so.1 cannot be loaded.",
            evidence,
            steps,
        )
    elif api.library or situation.unread("driver-library"):
        return
    elif real := _real_copy(api):
        if phrases.base(real.path) != "libcuda.so.1" or f"{phrases.folder(real.path)}/".startswith(
            ("/lib/", "/lib64/", "/usr/lib64/")
        ):
            step = as_root(
                "Rebuild the loader's links and cache",
                ("ldconfig",),
                Run(lasting="the links and the cache stay up to date"),
            )
        else:
            step = shell.add_to_path(situation, [real.path])
        summary = "The driver's libcuda.so.1 is installed where the loader does not find it."
        yield Finding(
            Cause.LIBRARY_NOT_ON_PATH, "error", summary, (f"it is at {real.path}",), (step,)
        )
    else:
        summary = "The kernel module is loaded, but the driver's libcuda.so.1 is not installed."
        where = ("it is not on the loader's path, nor anywhere that drivers install it",)
        yield Finding(Cause.LIBRARY_MISSING, "error", summary, where, _install_libraries(situation))


def stub(situation: Situation) -> Iterator[Finding]:
    for api in (situation.facts.cuda, situation.facts.nvml):
        if api.library and api.library.kind == "stub" and api.status != 0:
            real = _real_copy(api)
            yield Finding(
                Cause.DRIVER_STUB,
                "error",
                f"The toolkit's stub {phrases.base(api.library.path)}, which is only for linking, "
                "is loaded in place of the driver's.",
                (
                    found(api.library),
                    *said(situation),
                    *([f"the driver's own is {real.path}"] if real else []),
                ),
                _away_from(situation, api),
                basis="driver",
            )
            return


def mismatch(situation: Situation) -> Iterator[Finding]:
    facts, module = situation.facts, situation.kernel.module("nvidia")
    library, status = facts.cuda.library, facts.cuda.status
    # A container's runtime copies the image's compatibility library in among the host's.
    copied_in = (
        situation.host.container
        and library
        and release(library.version)[:1] > release(module.version or "999999")[:1]
    )
    if library and (library.kind == "compat" or copied_in) and status in (803, 804):
        why = (
            "only data-centre cards can use it"
            if status == 804
            else f"it does not fit driver {module.version}"
        )
        summary = f"A forward-compatibility libcuda is loaded, and {why}."
        evidence = (found(library), *said(situation))
        yield Finding(
            Cause.DRIVER_COMPAT_MISMATCH,
            "error",
            summary,
            evidence,
            _away_from(situation, facts.cuda),
            basis="driver",
        )
        return
    for api in (facts.cuda, facts.nvml):
        copy = api.library
        differs = (
            copy
            and copy.kind == "driver"
            and copy.version
            and module.version not in (None, copy.version)
        )
        if copy and (
            (differs and api.status != 0) or (api is facts.nvml and api.status == _NVML_MISMATCH)
        ):
            yield _version_mismatch(situation, api, copy)
            return
    if library and status in (803, 804):
        summary = "The libcuda that is loaded does not fit the running driver."
        steps = _away_from(situation, facts.cuda) if _real_copy(facts.cuda) else (REBOOT,)
        yield Finding(
            Cause.DRIVER_COMPAT_MISMATCH,
            "error",
            summary,
            (found(library), *said(situation)),
            steps,
            basis="driver",
        )


def _version_mismatch(situation: Situation, api: DriverApi, library: DriverLibrary) -> Finding:
    module = situation.kernel.module("nvidia")
    on_disk = next((f.version for f in module.files if f.kernel == situation.host.kernel), None)
    evidence = [
        f"the loaded module is {module.version}",
        f"{library.path} is {library.version or 'another version'}",
    ]
    steps: tuple[Step, ...]
    if right := next((other for other in api.others if other.version == module.version), None):
        evidence.append(f"{right.path} matches the module, and loses to it ({library.via})")
        steps = _away_from(situation, api)
    elif situation.host.container:
        steps = (
            Step("Restart the container; if its image holds a driver of its own, take that out"),
        )
    elif on_disk and on_disk != library.version:
        evidence.append(f"the module on disk is {on_disk}, so a restart would not help")
        steps = system.install_driver(situation)
    else:
        evidence += [
            f"the module on disk is {on_disk} too: the driver was updated since boot"
        ] * bool(on_disk)
        steps = (REBOOT,)
    summary = "The loaded kernel module and the driver's libraries are of different versions."
    return Finding(
        Cause.DRIVER_VERSION_MISMATCH, "error", summary, (*evidence, *said(situation)), steps
    )
