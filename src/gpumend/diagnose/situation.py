"""What rules start from: which cards and frameworks matter, and which cards a program sees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from gpumend.diagnose import masks
from gpumend.diagnose.coverage import lacks_code
from gpumend.diagnose.system_commands import Distribution, distribution_of
from gpumend.model.environment import Framework
from gpumend.model.facts import JOB_VARIABLES, Facts
from gpumend.model.findings import Finding, Gap, Severity
from gpumend.model.machine import Gpu, KernelEvent, KernelModule, KfdNode, ModuleFile
from gpumend.model.versions import Release, release
from gpumend.vendors.amd import tables as rocm
from gpumend.vendors.nvidia import tables as nvidia

VENDOR_OF = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel"}
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_PASSTHROUGH = ("vfio-pci", "pci-stub", "pciback")
_BIG_APUS = ("gfx942", "gfx1151")  # MI300A and Strix Halo are bought to compute on


class VisibleDevice(NamedTuple):
    """A card as a program sees it."""

    gpu: Gpu
    arch: str | None  # after any override
    node: KfdNode | None = None
    override: str | None = None  # the variable that applies to it
    number: int = 0  # ROCr's, which an override for one card ends in


def vendor_of(framework: Framework) -> str | None:
    """Whose cards it computes on."""
    return "amd" if framework.zluda else VENDOR_OF.get(framework.backend or "")


def is_minor(gpu: Gpu) -> bool:
    """An integrated GPU that nobody would choose over a card."""
    return gpu.integrated and gpu.vendor != "nvidia" and gpu.arch not in _BIG_APUS


def _predates_compute(gpu: Gpu) -> bool:
    """Radeons from before GCN, which live on as servers' console chips."""
    return gpu.arch is None and gpu.module == "radeon"


def is_driven(gpu: Gpu) -> bool:
    return gpu.module in ("nvidia", "nvgpu", "nvlddmkm")


def sharing_a_driver(gpus: list[Gpu]) -> list[Gpu]:
    """The newest NVIDIA card, and those that one driver can serve along with it."""
    families = {gpu: family for gpu in gpus if (family := nvidia.architecture(gpu.arch))}
    newest = max(families.values(), key=lambda family: family.first_branch, default=None)
    apart = [
        gpu
        for gpu, family in families.items()
        if newest
        and (
            (family.last_branch or 9999) < newest.first_branch
            or (family.modules, newest.modules) == ("closed", "open")
        )
    ]
    return [gpu for gpu in gpus if gpu not in apart]


def is_passed_through(gpu: Gpu) -> bool:
    return gpu.module in _PASSTHROUGH


class Situation:
    def __init__(self, facts: Facts, framework: str | None = None) -> None:
        self.facts = facts
        self.host = facts.host
        self.on_windows = facts.host.system == "windows"
        self.kernel = facts.kernel
        self.environment = facts.environment
        self.named_framework = framework
        self.frameworks = [f for f in facts.frameworks if framework in (None, f.name)]
        self.found_none = not self.frameworks
        if framework and self.found_none and self.unread("environment", "python-search"):
            self.frameworks = [Framework(framework)]  # it may be where gpumend could not look

    def unread(self, *topics: str) -> list[Gap]:
        return [gap for gap in self.facts.gaps if gap.topic in topics]

    @cached_property
    def distribution(self) -> Distribution:
        return distribution_of(self.host)

    @cached_property
    def compute_cards(self) -> list[Gpu]:
        wants_xpu = any(framework.backend == "xpu" for framework in self.frameworks)
        return [
            gpu
            for gpu in self.facts.gpus
            if gpu.vendor == "nvidia"
            or (gpu.vendor == "amd" and not _predates_compute(gpu))
            or (gpu.vendor == "intel" and (wants_xpu or not gpu.integrated))
        ]

    @cached_property
    def major_cards(self) -> list[Gpu]:
        return [gpu for gpu in self.compute_cards if not is_minor(gpu)] or self.compute_cards

    def serves(self, framework: Framework) -> bool:
        """Whether the build is for a vendor whose card is the point of this machine."""
        vendor = vendor_of(framework)
        if any(gpu.vendor == vendor for gpu in self.major_cards):
            return True
        code = None if framework.zluda else framework.code
        seats = self.seats(vendor) if vendor else []
        return any(not code or (seat.arch and not lacks_code(code, seat.arch)) for seat in seats)

    @cached_property
    def gpu_frameworks(self) -> list[Framework]:
        return [framework for framework in self.frameworks if self.serves(framework)]

    @cached_property
    def vendors(self) -> list[str]:
        """Those whose drivers must work."""
        served = {vendor_of(framework) or "" for framework in self.gpu_frameworks}
        usable = [gpu for gpu in self.major_cards if not is_passed_through(gpu)] or self.major_cards
        if self.host.container:  # the bus shows the host's cards, whichever were passed in
            usable = [gpu for gpu in usable if self.kernel.node(gpu.node)] or usable
        return sorted(served or {gpu.vendor for gpu in usable}, reverse=True)

    def cards(self, vendor: str) -> list[Gpu]:
        """The vendor's cards that this system could use."""
        return [g for g in self.compute_cards if g.vendor == vendor and not is_passed_through(g)]

    def severity(self, affected: Iterable[Gpu]) -> Severity:
        """A fault of some cards breaks the machine unless programs get only other, good ones."""
        slots = {gpu.slot for gpu in affected}
        offered = {seat.gpu.slot for vendor in self.vendors for seat in self.chosen(vendor)}
        offered = offered or {gpu.slot for gpu in self.nvidia_devices if "nvidia" in self.vendors}
        return "warning" if offered and not offered & slots else "error"

    @cached_property
    def driver_cuda(self) -> Release | None:
        """The newest CUDA that the driver offers, by its own word or else by its version."""
        library, answer = self.facts.cuda.library, self.facts.cuda.answer
        if answer and answer.version and library and library.kind != "stub":
            return release(answer.version) or None
        module = self.kernel.module("nvidia")
        on_disk = next((file.version for file in module.files), None)
        return nvidia.cuda_of_driver((library and library.version) or module.version or on_disk)

    @property
    def scheduled(self) -> bool:
        """Whether a scheduler set the masks, so that the cards outside them are other people's."""
        return self.host.container == "Kubernetes" or any(map(self.facts.variable, JOB_VARIABLES))

    @cached_property
    def installed_driver(self) -> tuple[str | None, bool | None]:
        """NVIDIA's version, and whether its module is the open one: as loaded, else as on disk."""
        module, library = self.kernel.module("nvidia"), self.facts.cuda.library
        if module.loaded:
            return module.version, module.open_source
        file = self.module_file(module) or next(reversed(module.files), None)
        fallback = library.version if library and library.kind == "driver" else None
        return (file and file.version) or fallback, file.open_source if file else None

    @property
    def driver_in_use(self) -> tuple[str | None, bool | None]:
        """As `installed_driver`; where only its CUDA is known, as under WSL, that CUDA's branch."""
        version, is_open = self.installed_driver
        branch = nvidia.branch_for_cuda(self.driver_cuda) if self.driver_cuda else None
        is_stated = version and nvidia.cuda_of_driver(version) in (self.driver_cuda, None)
        return version if is_stated or not branch else str(branch), is_open

    def module_file(self, module: KernelModule) -> ModuleFile | None:
        """The one for the running kernel."""
        return next((file for file in module.files if file.kernel == self.host.kernel), None)

    def kernels_without(self, module: str) -> list[str]:
        """Of the running kernel and the one that would start next."""
        built = {file.kernel for file in self.kernel.module(module).files}
        wanted = dict.fromkeys(filter(None, (self.host.kernel, self.kernel.newest)))
        return [kernel for kernel in wanted if kernel not in built]

    def events(self, *kinds: str) -> list[KernelEvent]:
        return [event for event in self.kernel.events if event.kind in kinds]

    def chosen(self, vendor: str) -> list[VisibleDevice]:
        """The visible cards, less an integrated GPU that a card would be used in place of."""
        seats = self.visible(vendor)
        has_card = any(not is_minor(gpu) for gpu in self.cards(vendor))
        return [seat for seat in seats if not (has_card and is_minor(seat.gpu))]

    def seats(self, vendor: str) -> list[VisibleDevice]:
        """The cards that a build must serve: the visible ones or, until some are, all."""
        cards = self.cards(vendor)
        if vendor == "nvidia":
            cards = self.nvidia_devices or sharing_a_driver(cards)
        major = [gpu for gpu in cards if not is_minor(gpu)] or cards
        known = {seat.gpu.slot: seat for seat in self.amd_devices}
        return self.chosen(vendor) or [
            known.get(gpu.slot, VisibleDevice(gpu, gpu.arch)) for gpu in major
        ]

    def visible(self, vendor: str) -> list[VisibleDevice]:
        """In the order that a program numbers them."""
        if vendor == "nvidia":
            return self._visible_nvidia
        if vendor == "amd":
            return self.amd_masks[-1][1] if self.amd_masks else self.amd_devices
        return [VisibleDevice(gpu, gpu.arch) for gpu in self.cards(vendor) if gpu.module]

    @cached_property
    def nvidia_devices(self) -> list[Gpu]:
        """The cards that the driver offers here, before any mask."""
        held = [gpu for gpu in self.cards("nvidia") if is_driven(gpu)]
        given = [gpu for gpu in held if self.kernel.node(gpu.node)]
        return given or held if self.host.container else held

    @cached_property
    def _visible_nvidia(self) -> list[VisibleDevice]:
        cards = self.nvidia_devices
        if self.facts.cuda.status == 0 and self.facts.cuda.devices:
            seats = []
            for device in self.facts.cuda.devices:
                same = (
                    g
                    for g in self.cards("nvidia")
                    if g.slot == device.slot
                    or (g.arch == device.arch and (not device.slot or not g.pci_id))
                )
                if gpu := next(same, None):
                    seats.append(VisibleDevice(gpu, gpu.arch))
            return seats
        mask = self.facts.variable("CUDA_VISIBLE_DEVICES")
        indexes = None if mask is None else masks.cuda_mask(mask, [gpu.uuid for gpu in cards])
        by_speed = self.facts.variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
        if indexes and by_speed and "GPU-" not in (mask or "") and len({g.name for g in cards}) > 1:
            indexes = None  # only the driver knows which card such a number means
        return [
            VisibleDevice(g, g.arch)
            for g in (cards if indexes is None else [cards[i] for i in indexes])
        ]

    @cached_property
    def amd_devices(self) -> list[VisibleDevice]:
        """The devices that ROCr enumerates, before any mask."""
        by_slot = {gpu.slot: gpu for gpu in self.cards("amd")}
        nodes = [node for node in self.kernel.kfd if node.slot in by_slot]
        # ROCr skips a card whose render node is absent, and numbers the rest after the processors.
        present = [node for node in nodes if self.kernel.node(node.render_node)] or nodes
        first = self.kernel.kfd_processors or min((n.index for n in self.kernel.kfd), default=0)
        seats = []
        for number, node in enumerate(present, first):
            names = (f"{OVERRIDE}_{number}", OVERRIDE)
            name = next((name for name in names if self.facts.variable(name) is not None), None)
            pose = rocm.override_target(self.facts.variable(name) or "") if name else None
            gpu = by_slot[node.slot or ""]
            seats.append(VisibleDevice(gpu, pose or gpu.arch, node, name, number))
        return seats

    @cached_property
    def amd_masks(self) -> list[tuple[str, list[VisibleDevice]]]:
        """Each mask that applies, in order, with the devices that it leaves."""
        hip = "HIP_VISIBLE_DEVICES"
        if self.facts.variable(hip) is None:
            hip = "CUDA_VISIBLE_DEVICES"
        seats, applied = self.amd_devices, []
        for name, read in (("ROCR_VISIBLE_DEVICES", masks.rocr_mask), (hip, masks.hip_mask)):
            if (value := self.facts.variable(name)) is not None:
                indexes = read(value, [s.node.uuid if s.node else None for s in seats])
                # Windows' runtime filters by the mask, and keeps its own order.
                seats = [seats[i] for i in (sorted(indexes) if self.on_windows else indexes)]
                applied.append((name, seats))
        return applied


Rule = Callable[[Situation], Iterable[Finding]]


def first_break(*rules: Rule) -> Rule:
    """Links of one chain: past a broken one, the others could only repeat it."""

    def run(situation: Situation) -> Iterator[Finding]:
        for rule in rules:
            findings = list(rule(situation))
            yield from findings
            if any(finding.severity == "error" for finding in findings):
                return

    return run
