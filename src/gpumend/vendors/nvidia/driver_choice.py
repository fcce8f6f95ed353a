"""Which of NVIDIA's drivers serve some cards, and the steps that install one."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpumend.diagnose.advice.system import PACKAGE_STAYS, REBOOT
from gpumend.diagnose.system_commands import commands_of
from gpumend.knowledge.cards import Card
from gpumend.model.actions import Action, Await, Command, Remark, Run
from gpumend.model.findings import Step
from gpumend.model.machine import Host
from gpumend.model.names import System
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
        limit = f", up to branch {self.last}" if self.last else ""
        return f"{written(self.least)} or later{limit}"


def written(version: Release) -> str:
    """Write a version as NVIDIA does, with the later numbers padded: 450.80.02."""
    return ".".join(f"{number:02}" for number in version)


def offers(driver: Driver) -> Release | None:
    return nvidia.cuda_of_driver(driver.version)


def window(archs: Iterable[str | None], system: System, least: Release = (0,)) -> DriverRange:
    """Give the drivers from `least` on that serve all these architectures."""
    families = list(filter(None, map(nvidia.architecture, archs)))
    floors = [least, *((family.first_branch,) for family in families)]
    if system == System.WSL:
        floors.append(nvidia.under_wsl().driver)
    last = min(filter(None, (family.last_branch for family in families)), default=None)
    needs = {family.modules for family in families} if system == System.LINUX else set()
    modules = next((flavour for flavour in ("closed", "open") if flavour in needs), "either")
    return DriverRange(max(floors), last, modules)


def clash(request: Request) -> str | None:
    """Tell why no driver, or not the fixed one, serves these cards, whatever the build."""
    return next(_clashes(request), None)


def _clashes(request: Request) -> Iterator[str]:
    families = {
        card: family for card in request.cards if (family := nvidia.architecture(card.arch))
    }
    version = release(request.driver.version) if request.driver and request.driver.fixed else ()
    on_linux, under_wsl = request.system == System.LINUX, request.system == System.WSL
    least_for_wsl = nvidia.under_wsl().driver
    for card, family in families.items():
        for other, later in families.items():
            if family.ends_before(later.first_branch):
                yield (
                    f"No one driver serves both: the {card.name} ends at branch "
                    f"{family.last_branch}, and the {other.name} begins at {later.first_branch}."
                )
            if on_linux and (family.modules, later.modules) == ("closed", "open"):
                yield (
                    f"No one Linux driver serves both: the {card.name} needs the proprietary "
                    f"kernel module, and the {other.name} the open one."
                )
        if under_wsl and family.ends_before(least_for_wsl[0]):
            yield f"WSL 2 offers no CUDA on {family.name} cards such as the {card.name}."
        if version and (why := _why_not(version, card, family)):
            yield f"Driver {written(version)} does not support the {card.name}: {why}."
    if version and under_wsl and version < least_for_wsl:
        yield f"CUDA under WSL 2 needs Windows driver {dotted(least_for_wsl)} or later."


def _why_not(version: Release, card: Card, family: nvidia.Architecture) -> str | None:
    is_early = version[0] < family.first_branch
    branch = version[0] if is_early else max(nvidia.branch_of(version), family.first_branch)
    if why := family.why_not(branch, None):
        return why
    first = nvidia.first_driver(card.name)
    if first and first.certain and version[0] < release(first.version)[0]:
        return f"the first that does is {first.version}"
    return None


def lagging(cards: Iterable[Card], driver: Driver) -> list[str]:
    """Warn about cards that came out after their architecture's first driver."""
    version = release(driver.version)
    firsts = ((card, nvidia.first_driver(card.name)) for card in cards)
    return [
        f"NVIDIA lists the {card.name} only from driver {first.version}; {driver.version} may not "
        "know it."
        for card, first in firsts
        if first and version < release(first.version)[: len(version)]
    ]


def choose(wanted: DriverRange, installed: Driver | None) -> tuple[int, bool]:
    """Choose the branch, and whether to take its open module. What is installed stays if it can."""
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
    remove = f"remove the driver with {how}" if how else "remove the driver"
    return Step(
        f"Note the way back from a black screen. {distribution.console}. Then {remove}, and restart"
    ).doing(Remark())


def install(host: Host, wanted: DriverRange, installed: Driver | None) -> tuple[Step, ...]:
    """Give the steps that install one of these drivers on Linux."""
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
        steps = _as_one(enable, package.enable, Remark())
        if package.repository:
            text += f", from {package.repository}"
        steps += _as_one(text, package.install, _installing(host, installed)) or [Step(text)]
    if host.nvswitches:
        steps.append(Step("Bring Fabric Manager to exactly the same version").doing(Await()))
    return (way_back(host, package.branch), *steps, REBOOT)


def _as_one(text: str, commands: list[Command], action: Action | None) -> list[Step]:
    """Make a step of each command, with the text above the first."""
    return [
        Step("" if index else text, command, root=True, action=action)
        for index, command in enumerate(commands)
    ]


def _installing(host: Host, installed: Driver | None) -> Run | None:
    # The package blacklists nouveau, and nothing says yet that Secure Boot would load its module.
    if host.secure_boot is not False or host.signatures_enforced:
        return None
    lasting = "the old driver is not put back" if installed else PACKAGE_STAYS
    return Run(lasting=lasting, may_remove=bool(installed), is_driver=True)
