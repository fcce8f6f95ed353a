"""Runs every probe of files, and then takes the driver's answers."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from functools import partial

from gpumend.binaries.loader import Process
from gpumend.model.driver import DriverApi
from gpumend.model.facts import Facts
from gpumend.model.machine import Gpu, Host, Kernel, KfdNode
from gpumend.probes.compilers import read_compilers
from gpumend.probes.environment import Probe, read_environment
from gpumend.probes.frameworks.context import Context
from gpumend.probes.interfaces import Cards, PcieLink, SystemProbe
from gpumend.probes.library_search import LibrarySearch
from gpumend.probes.python.interpreter import Interpreter
from gpumend.probes.python.settings import Settings
from gpumend.probes.python.site import Site
from gpumend.probes.reader import Reader, note_unread
from gpumend.probes.toolkits import read_toolkits
from gpumend.probes.variables import read_variables
from gpumend.systems.linux import modules
from gpumend.systems.linux.holders import with_holders
from gpumend.systems.linux.host import read_host
from gpumend.systems.linux.kernel_log import read_events, read_lines
from gpumend.systems.linux.pci import read_bus, read_link
from gpumend.vendors.amd.caches import unwritable_caches
from gpumend.vendors.amd.kfd import count_processors, count_withheld, read_kfd, with_topology
from gpumend.vendors.nvidia.driver import DriverProbe, with_answers
from gpumend.vendors.nvidia.on_demand import loads_on_demand


def survey(
    reader: Reader,
    variables: Mapping[str, str],
    interpreter: Interpreter | None,
    settings: Settings,
    process: Process,
    driver: DriverProbe,
    waiting: Callable[[str], None],
) -> Facts:
    search = process.search
    site = Site(reader.about("environment"), interpreter, variables) if interpreter else None
    strays = LibrarySearch(reader, search, variables, site.library_folders if site else ())
    prefix = interpreter.prefix if interpreter else None
    toolkits = read_toolkits(reader.about("toolkit"), variables, prefix)
    environment = None
    if site:
        for_frameworks = reader.about("framework")

        def probe(name: str) -> Probe:
            own = settings.variables(variables, name)
            context = Context(for_frameworks, own, site, process, strays, toolkits, settings, name)
            module = importlib.import_module(f"gpumend.programs.{name}.probe")
            return Probe(module.BUILT, partial(module.read, context))

        lacking = [failure.name for failure in process.failures if not failure.unread]
        for failure in process.failures:
            note_unread(for_frameworks, process.unread, failure.unread)
        environment = read_environment(for_frameworks, site, settings, probe, lacking)
    bus = read_bus(reader.quietly())
    host = read_host(reader.about("host"), variables, bus.nvswitches)
    expected = host.wsl or any(gpu.vendor == "nvidia" for gpu in bus.gpus)
    cuda = driver.result("cuda", strays if expected else None, waiting)
    nvml = driver.result("nvml", strays if expected else None, waiting)
    kfd = read_kfd(reader.about("kfd"))
    gpus = with_answers(with_topology(read_bus(reader.about("bus")).gpus, kfd), cuda, nvml)
    gpus = with_holders(reader.quietly(), gpus, kfd, nvml, bool(host.container))
    uses_rocm = environment and any(f.backend == "rocm" for f in environment.frameworks)
    note_unread(reader.about("library-path"), process.unread, process.unread)
    return Facts(
        host=host,
        gpus=gpus,
        kernel=_kernel(reader, host, gpus, kfd, cuda, nvml),
        cuda=cuda,
        nvml=nvml,
        variables=read_variables(variables),
        toolkits=toolkits,
        compilers=read_compilers(reader.about("compiler"), variables) if toolkits else (),
        unwritable_caches=unwritable_caches(reader, variables) if uses_rocm else (),
        environment=environment,
        gaps=reader.all_gaps(),
    )


def _kernel(
    reader: Reader,
    host: Host,
    gpus: tuple[Gpu, ...],
    kfd: tuple[KfdNode, ...],
    cuda: DriverApi,
    nvml: DriverApi,
) -> Kernel:
    from gpumend.systems.linux.nodes import read_nodes  # needs modules that only Unix has

    responsive = not any(api.answer and api.answer.outcome == "timeout" for api in (cuda, nvml))
    nodes = read_nodes(reader.about("nodes"), try_open=responsive)
    vendors = {gpu.vendor for gpu in gpus} & {"nvidia", "amd"}
    if host.wsl or not vendors:
        return Kernel(nodes=nodes)
    key, enrolled = modules.signing_key(reader) if host.secure_boot else (None, None)
    return Kernel(
        modules=modules.read_modules(
            reader.about("modules"),
            host.kernel,
            vendors,
            cuda.library.version if cuda.library else None,
        ),
        headers_installed=modules.headers_installed(reader, host.kernel),
        newest=modules.newest_kernel(reader),
        signing_key=key,
        signing_key_enrolled=enrolled,
        installed=modules.kernel_installed(reader, host.kernel),
        kfd=kfd,
        kfd_processors=count_processors(reader),
        kfd_withheld=count_withheld(reader),
        nodes=nodes,
        events=read_events(reader.about("kernel-log")),
        loads_on_demand="nvidia" in vendors and loads_on_demand(reader),
    )


class LinuxProbe(SystemProbe):
    def host(self, reader: Reader, variables: Mapping[str, str]) -> Host:
        return read_host(reader, variables, 0)

    def cards(self, reader: Reader) -> Cards:
        kfd = read_kfd(reader)
        return Cards(with_topology(read_bus(reader).gpus, kfd), kfd)

    def kernel_log(self, reader: Reader) -> list[str]:
        return read_lines(reader)

    def pcie_link(self, reader: Reader, slot: str) -> PcieLink:
        return PcieLink(*read_link(reader, f"/sys/bus/pci/devices/{slot}"))


PART = LinuxProbe()
