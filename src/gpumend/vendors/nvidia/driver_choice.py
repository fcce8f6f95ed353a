"""Which of NVIDIA's drivers serve some cards, and the steps that install one."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from gpumend.diagnose.advice.system import PACKAGE_STAYS, REBOOT
from gpumend.diagnose.system_commands import commands_of
from gpumend.knowledge.cards import Card
from gpumend.model.actions import Await, Remark, Run
from gpumend.model.findings import Step
from gpumend.model.machine import Host
from gpumend.model.names import System, Vendor
from gpumend.model.versions import Release, dotted, release
from gpumend.planner.request import Driver, Request
from gpumend.vendors.nvidia import tables as nvidia

# A long-term branch, and the last that serves every card from Maxwell on.
_USUAL_BRANCH = 580


class DriverRange(NamedTuple):
    """The drivers that will do."""

    least: Release = (0,)
    last: int | None = None
    modules: str = "either"

    def admits(self, driver: Driver) -> bool:
        version = release(driver.version)
        flavour = {True: "open", False: "closed", None: self.modules}[driver.is_open]
        return (
            version >= self.least[: len(version)]
            and nvidia.branch_of(version) <= (self.last or version[0])
            and self.modules in ("either", flavour)
        )

    def __str__(self) -> str:
        return f"{written(self.least)} or later" + f", up to branch {self.last}" * bool(self.last)


def written(version: Release) -> str:
    """NVIDIA pads the later numbers: 450.80.02."""
    return ".".join(f"{number:02}" for number in version)


def offers(driver: Driver) -> Release | None:
    return nvidia.cuda_of_driver(driver.version)


def window(archs: Iterable[str | None], system: str, least: Release = (0,)) -> DriverRange:
    families = list(filter(None, map(nvidia.architecture, archs)))
    firsts = [(family.first_branch,) for family in families]
    needs = {family.modules for family in families} if system == "linux" else set()
    return DriverRange(
        max([least, *firsts, *[nvidia.under_wsl().driver] * (system == "wsl")]),
        min(filter(None, (family.last_branch for family in families)), default=None),
        "closed" if "closed" in needs else "open" if "open" in needs else "either",
    )


def clash(request: Request) -> str | None:
    """Why no driver, or not the fixed one, serves these cards, whatever the build."""
    families = {
        card: family for card in request.cards if (family := nvidia.architecture(card.arch))
    }
    version = release(request.driver.version) if request.driver and request.driver.fixed else ()
    for card, family in families.items():
        for other, later in families.items():
            if (family.last_branch or 9999) < later.first_branch:
                return (
                    f"No one driver serves both: the {card.name} ends at branch "
                    f"{family.last_branch}, and the {other.name} begins at {later.first_branch}."
                )
            if request.system == "linux" and (family.modules, later.modules) == ("closed", "open"):
                return (
                    f"No one Linux driver serves both: the {card.name} needs the proprietary "
                    f"kernel module, and the {other.name} the open one."
                )
        if request.system == "wsl" and (family.last_branch or 9999) < nvidia.under_wsl().driver[0]:
            return f"WSL 2 offers no CUDA on {family.name} cards such as the {card.name}."
        if version:
            is_early = version[0] < family.first_branch
            branch = version[0] if is_early else max(nvidia.branch_of(version), family.first_branch)
            why = family.why_not(branch, None)
            first = nvidia.first_driver(card.name)
            if not why and first and first.certain and version[0] < release(first.version)[0]:
                why = f"the first that does is {first.version}"
            if why:
                return f"Driver {written(version)} does not support the {card.name}: {why}."
    if version and request.system == "wsl" and version < nvidia.under_wsl().driver:
        return (
            f"CUDA under WSL 2 needs Windows driver {dotted(nvidia.under_wsl().driver)} or later."
        )
    return None


def lagging(cards: Iterable[Card], driver: Driver) -> list[str]:
    """Warnings about cards that came out after their architecture's first driver."""
    version = release(driver.version)
    firsts = ((card, nvidia.first_driver(card.name)) for card in cards)
    return [
        f"NVIDIA lists the {card.name} only from driver {first.version}; {driver.version} may not "
        "know it."
        for card, first in firsts
        if first and version < release(first.version)[: len(version)]
    ]


def choose(wanted: DriverRange, installed: Driver | None) -> tuple[int, bool]:
    """The branch, and whether its open module. What is installed is kept wherever it serves."""
    limit = wanted.last or 9999
    least = min(wanted.least[0], limit)
    current = release(installed.version)[:1] if installed else ()
    keeps = bool(current) and least <= current[0] <= limit
    branch = current[0] if keeps else min(max(_USUAL_BRANCH, least), limit)
    stays_closed = keeps and installed and installed.is_open is False and wanted.modules != "open"
    return branch, wanted.modules != "closed" and not stays_closed


def way_back(host: Host, branch: int) -> Step:
    distribution = commands_of(System.LINUX).distribution(host)
    removal = distribution.commands("remove_driver", branch=branch)
    how = " and ".join(f"`sudo {shlex.join(command)}`" for command in removal)
    if host.runfile_driver:
        how = "`sudo nvidia-uninstall`"
    return Step(
        f"Note the way back from a black screen. {distribution.console}. Then remove the driver"
        f"{f' with {how}' if how else ''}, and restart"
    ).doing(Remark())


def for_windows(vendor: Vendor, versions: str = "", *, under_wsl: bool = False) -> tuple[Step, ...]:
    return commands_of(System.WSL if under_wsl else System.WINDOWS).driver_steps(vendor, versions)


def install(host: Host, wanted: DriverRange, installed: Driver | None) -> tuple[Step, ...]:
    """On Linux."""
    branch, is_open = choose(wanted, installed)
    distribution = commands_of(System.LINUX).distribution(host)
    package = distribution.driver("open" if is_open else "closed", branch, wanted.least[0])
    again = installed and release(installed.version)[:1] == (package.branch,)
    text = (
        f"{'Reinstall' if again else 'Install'} driver {package.branch} with the "
        f"{'open' if is_open else 'proprietary'} kernel module"
    )
    if host.container:
        return (Step(f"{text} on the host, not in this container"),)
    if host.runfile_driver:  # packages on top of it would leave a mixture of both
        steps = [Step(f"{text}, with NVIDIA's .run installer, as the present one was")]
    else:
        enable = f"Enable {package.repository}, unless it is already"
        steps = [
            Step("" if i else enable, command, True).doing(Remark())
            for i, command in enumerate(package.enable)
        ]
        text += f", from {package.repository}" if package.repository else ""
        lasting = "the old driver is not put back" if installed else PACKAGE_STAYS
        action: Run | None = Run(lasting=lasting, may_remove=bool(installed), is_driver=True)
        # Its package blacklists nouveau, and nothing says yet that the new module would load.
        if host.secure_boot is not False or host.signatures_enforced:
            action = None
        steps += [
            Step("" if i else text, command, True).doing(action)
            for i, command in enumerate(package.install)
        ] or [Step(text)]
    if host.nvswitches:
        steps.append(Step("Bring Fabric Manager to exactly the same version").doing(Await()))
    return (way_back(host, package.branch), *steps, REBOOT)
