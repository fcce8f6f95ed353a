"""Runs every probe on Windows, starting NVIDIA's driver first so that it works meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from gpumend import win32
from gpumend.binaries.dll_loader import DllSearch
from gpumend.model.driver import DriverApi, DriverLibrary
from gpumend.model.environment import Environment
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu, Host, Kernel, KernelModule, Toolkit
from gpumend.model.names import FoundBy
from gpumend.probes.environment import Probe, read_environment
from gpumend.probes.frameworks.context import Installation
from gpumend.probes.interfaces import Cards, SystemProbe
from gpumend.probes.python.interpreter import Interpreter
from gpumend.probes.python.settings import Settings
from gpumend.probes.python.site import Site
from gpumend.probes.reader import Reader
from gpumend.probes.variables import read_variables
from gpumend.systems.windows.adapters import read_adapters
from gpumend.systems.windows.frameworks import PROBES
from gpumend.systems.windows.host import program_files, read_dll_search, read_host
from gpumend.systems.windows.interpreter import describe, registered_pythons
from gpumend.systems.windows.linking import DllLinker, python_process
from gpumend.systems.windows.toolkits import read_toolkits
from gpumend.vendors.amd.hip import read_hip, with_hip_order
from gpumend.vendors.nvidia.child import Question
from gpumend.vendors.nvidia.driver import with_answers

_IGNORED_HERE = ("HSA_", "ROCR_", "LD_", "GLIBC_")  # HIP does not run on ROCr on Windows


def survey(
    reader: Reader,
    variables: Mapping[str, str],
    interpreter: Interpreter | None,
    settings: Settings,
    timeout: float,
    waiting: Callable[[str], None],
) -> Facts:
    win32.without_dialogs()
    search, gpus = read_dll_search(variables), read_adapters(reader.about("bus"))
    vendors = {gpu.vendor for gpu in gpus}
    # Only the driver's own copies are started. Any other belongs to a program, or to ZLUDA.
    older_nvml = f"{program_files(variables)}/NVIDIA Corporation/NVSMI/nvml.dll"
    places = {"cuda": [f"{search.system32}/nvcuda.dll"]}
    places["nvml"] = [older_nvml, f"{search.system32}/nvml.dll"]
    paths = {api: path for api, found in places.items() for path in filter(reader.is_file, found)}
    questions = {
        api: Question(api, path, timeout, _without_dead_shares(reader, variables))
        for api, path in paths.items()
        if "nvidia" in vendors
    }
    try:
        toolkits = read_toolkits(reader.about("toolkit"), variables)
        environment = interpreter and _environment(
            reader, variables, interpreter, settings, search, toolkits
        )
        hip = (
            read_hip(reader, search.system32, toolkits, variables, timeout)
            if "amd" in vendors
            else None
        )
        answers = {api: question.answer(waiting) for api, question in questions.items()}
    finally:
        for question in questions.values():
            question.abandon()
    version = next((gpu.driver_version for gpu in gpus if gpu.vendor == "nvidia"), None)
    cuda, nvml = (
        DriverApi(
            DriverLibrary(paths[api], "System32", version=version, found_by=FoundBy.SYSTEM_FOLDER),
            answer=answers[api],
        )
        if api in answers
        else DriverApi()
        for api in ("cuda", "nvml")
    )
    gpus, order = with_hip_order(with_answers(_placed(gpus, cuda), cuda, nvml), hip or DriverApi())
    return Facts(
        host=read_host(variables),
        gpus=gpus,
        kernel=Kernel((KernelModule("nvidia", True, version),) if version else (), kfd=order),
        cuda=cuda,
        nvml=nvml,
        hip=hip or DriverApi(),
        variables=tuple(
            v for v in read_variables(variables) if not v.name.startswith(_IGNORED_HERE)
        ),
        toolkits=toolkits,
        environment=environment,
        gaps=reader.all_gaps(),
    )


def _without_dead_shares(reader: Reader, variables: Mapping[str, str]) -> dict[str, str]:
    """The child's loader would hang on such a folder, and the driver would get the blame."""
    folders = variables.get("PATH", "").split(";")
    return {**variables, "PATH": ";".join(f for f in folders if not reader.hangs(f.strip('"')))}


def _placed(gpus: tuple[Gpu, ...], cuda: DriverApi) -> tuple[Gpu, ...]:
    """Where the registry gives no address, the driver's is taken."""
    free = [d for d in cuda.devices if d.slot and d.slot not in {gpu.slot for gpu in gpus}]
    placed = []
    for gpu in gpus:
        is_unplaced = gpu.vendor == "nvidia" and ":" not in gpu.slot
        device = next((d for d in free if is_unplaced and gpu.arch in (d.arch, None)), None)
        free = [other for other in free if other is not device]
        placed.append(replace(gpu, slot=device.slot) if device and device.slot else gpu)
    return tuple(placed)


def _environment(
    reader: Reader,
    variables: Mapping[str, str],
    interpreter: Interpreter,
    settings: Settings,
    search: DllSearch,
    toolkits: tuple[Toolkit, ...],
) -> Environment:
    site = Site(reader.about("environment"), interpreter, variables)
    reader, python = reader.about("framework"), python_process(search, interpreter, reader)

    def probe(name: str) -> Probe:
        own = settings.variables(variables, name)
        linker = DllLinker(Installation(reader, own, site), python, toolkits)
        linker.process.search = read_dll_search(own)
        given = set(search.path)
        added = [folder for folder in linker.process.search.path if folder not in given]
        linker.add_folders(added, "gpumend's settings", FoundBy.SETTINGS)
        built, read = PROBES[name]
        return Probe(built, partial(read, linker))

    return read_environment(reader, site, settings, probe)


class WindowsProbe(SystemProbe):
    def host(self, reader: Reader, variables: Mapping[str, str]) -> Host:
        return read_host(variables)

    def cards(self, reader: Reader) -> Cards:
        return Cards(read_adapters(reader))

    def registered_pythons(self, reader: Reader) -> list[str]:
        return list(registered_pythons(reader.quietly()))

    def interpreter(
        self, reader: Reader, path: str, chosen_by: str, variables: Mapping[str, str]
    ) -> Interpreter:
        return describe(reader, path, chosen_by)


PART = WindowsProbe()
