"""Why NVIDIA's driver hangs, crashes or fails as it starts."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import masks, phrases, unknowns
from gpumend.diagnose.access import control_node
from gpumend.diagnose.advice import system
from gpumend.diagnose.advice.system import REBOOT, as_root
from gpumend.diagnose.modules import READ_LOG
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Remark, Run
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Setting
from gpumend.model.versions import dotted, release
from gpumend.vendors.nvidia import tables as nvidia
from gpumend.vendors.nvidia.library_rules import found, said


def unresponsive(situation: Situation) -> Iterator[Finding]:
    apis = (situation.facts.cuda, situation.facts.nvml)
    hung = [
        (api.library, api.answer)
        for api in apis
        if api.library and api.answer and api.answer.outcome == "timeout"
    ]
    if not hung:
        return
    waited = hung[0][1].waited or 0
    cuda_works = (
        apis[0].answer is not None and apis[0].answer.outcome == "answered" and apis[0].status == 0
    )
    yield Finding(
        Cause.DRIVER_UNRESPONSIVE,
        "warning" if cuda_works else "error",
        f"{'NVML' if cuda_works else 'The driver'} did not answer within {waited:g} s.",
        tuple(f"{answer.detail} in {library.path} did not return" for library, answer in hung),
        (
            Step(
                "Many cards without persistence mode are slow to wake, so first wait longer",
                ("gpumend", "check", "--timeout", f"{max(60, waited * 4):g}"),
            ),
            Step("If that fails too, the driver is stuck: restart the machine"),
        ),
        basis="driver",
    )


def does_not_start(situation: Situation) -> Iterator[Finding]:
    """What is left when the module, the nodes, the library and the masks are all in order."""
    api = situation.facts.cuda
    if api.library and api.answer and api.answer.outcome == "crashed":
        evidence = (f"it crashed in {api.answer.detail}", found(api.library))
        yield Finding(
            Cause.DRIVER_INIT_FAILED,
            "error",
            "The driver's library crashes as it starts.",
            evidence,
            system.install_driver(situation),
            basis="driver",
        )
    elif api.status:
        cause, summary, detail, steps = _explain(situation, api.status)
        yield Finding(cause, "error", summary, (*said(situation), *detail), steps, basis="driver")
    elif api.awaits in ("nvidia_uvm", "nodes"):
        yield from _unasked(situation)
    elif api.awaits and situation.nvidia_devices:
        summary = "The driver was not started, because its module does not show as loaded."
        yield unknowns.not_started(summary, ["neither /proc/modules nor /sys/module lists nvidia"])


def _unasked(situation: Situation) -> Iterator[Finding]:
    """Judge from files a driver that would have loaded nvidia_uvm, or made its nodes."""
    uvm = situation.kernel.module("nvidia_uvm")
    is_barred = not uvm.loaded and any(map(_stops_modprobe, uvm.blocked_by))
    if is_barred or not situation.kernel.loads_on_demand:
        cause, summary, detail, steps = _uvm(situation)
        yield Finding(cause, "error", summary, tuple(detail) or ("it is not loaded",), steps)
    elif doubts := list(_doubts(situation)):
        summary = "The driver is started on first use here, and files do not show that it will."
        yield unknowns.not_started(summary, doubts)


def _stops_modprobe(setting: Setting) -> bool:
    """A plain blacklist stops only the loading by alias, and CUDA asks for the module by name."""
    return setting.text.startswith(("install ", "alias ", "module_blacklist="))


def _doubts(situation: Situation) -> Iterator[str]:
    facts, uvm = situation.facts, situation.kernel.module("nvidia_uvm")
    if not uvm.loaded:
        if not situation.module_file(uvm):
            yield "no nvidia_uvm module was found for the running kernel"
        yield from unknowns.gap_lines(situation.unread("blacklist"))
    library = facts.cuda.library
    if library and library.version != situation.kernel.module("nvidia").version:
        yield f"{library.path} is not known to be of the module's version"
    if facts.nvml.answer and not facts.nvml.devices:
        yield "NVML lists no card"
    mask = facts.variable("CUDA_VISIBLE_DEVICES")
    if mask and masks.cuda_mask(mask, [gpu.uuid for gpu in situation.nvidia_devices]) is None:
        yield "only the driver can tell what CUDA_VISIBLE_DEVICES selects"
    if situation.host.nvswitches and situation.host.fabric_manager != "running":
        yield "the machine has an NVSwitch, and Fabric Manager is not running"
    for event in situation.events("nvidia-firmware", "nvidia-init-failed")[-2:]:
        yield f"kernel log: {event.text}"


_Explanation = tuple[str, str, list[str], tuple[Step, ...]]


def _explain(situation: Situation, status: int) -> _Explanation:
    module, host = situation.kernel.module("nvidia"), situation.host
    firmware = [f"kernel log: {event.text}" for event in situation.events("nvidia-firmware")]
    failed = [f"kernel log: {event.text}" for event in situation.events("nvidia-init-failed")]
    steps: tuple[Step, ...]
    if status == 802:
        return _fabric_manager(situation)
    if status in (2, 46):
        look = (Step("See what is running on it", ("nvidia-smi",)),)
        if status == 2:
            return Cause.GPU_OUT_OF_MEMORY, "The driver cannot get the memory to start.", [], look
        return Cause.GPU_BUSY, "The GPU accepts no new program.", [], look
    if status == 214:
        return Cause.GPU_FAULT, "The card's memory has an uncorrectable error.", [], (REBOOT,)
    kernel, control = situation.kernel, control_node(situation)
    own = [gpu.node for gpu in situation.nvidia_devices if gpu.node]
    lacking = [control] * (not kernel.node(control)) + own * (not any(map(kernel.node, own)))
    if lacking and not host.wsl and not failed:
        make = as_root("Make them", ("nvidia-modprobe", "-c0", "-u"), system.LOADS)
        detail = [f"there is no {path}" for path in lacking]
        return Cause.DEVICE_PERMISSION, "The driver's device nodes are missing.", detail, (make,)
    for event in situation.events("xid"):
        if (xid := nvidia.xid(event.detail)) and xid.kind == "hardware":
            summary = f"The card has not recovered from Xid {event.detail}: {xid.meaning}."
            return (
                Cause.GPU_FAULT,
                summary,
                [f"kernel log: {event.text}"],
                (Step(xid.action[:1].upper() + xid.action[1:]),),
            )
    no_uvm = status == 999 or (status == 304 and not kernel.node("/dev/nvidia-uvm"))
    if no_uvm and control == "/dev/nvidiactl" and not failed:
        return _uvm(situation)
    if (
        module.open_source
        and not host.container
        and (firmware or (module.firmware_present is False and situation.facts.nvml.status != 0))
    ):
        detail = firmware[-2:] or [f"/lib/firmware/nvidia/{module.version} has no gsp file"]
        summary = "The open kernel module cannot start the card without its GSP firmware."
        return Cause.DRIVER_FIRMWARE_MISSING, summary, detail, system.install_driver(situation)
    if failed:
        steps = (
            Step(
                "Power the machine off and on; if that does not help, check the card's power and "
                "the firmware's Above 4G Decoding"
            ),
        )
        return Cause.GPU_FAULT, "The driver cannot start the card.", failed[-1:], steps
    return (
        Cause.DRIVER_INIT_FAILED,
        "The driver does not start, and nothing here shows why.",
        [],
        (READ_LOG,),
    )


def _uvm(situation: Situation) -> _Explanation:
    uvm = situation.kernel.module("nvidia_uvm")
    has_node = situation.kernel.node("/dev/nvidia-uvm") is not None
    steps: tuple[Step, ...]
    if situation.host.container and not has_node:
        steps = (Step("On the host, run `nvidia-modprobe -c0 -u`, then start the container again"),)
        return (
            Cause.DRIVER_UVM,
            "This container has no /dev/nvidia-uvm, which CUDA needs.",
            [],
            steps,
        )
    if uvm.loaded and has_node:
        unload = as_root(
            "Stop every CUDA program, then unload the module; the display does not use it",
            ("modprobe", "-r", "nvidia_uvm"),
            Run(),
        )
        reload = as_root("Load it again", ("modprobe", "nvidia_uvm"), Run())
        summary = "nvidia_uvm is most likely stuck, as it often is after a suspend."
        return (
            Cause.DRIVER_UVM,
            summary,
            ["the module, its node and the libraries are all in place"],
            (unload, reload),
        )
    detail = ["nvidia_uvm is not loaded"] * (not uvm.loaded) + ["there is no /dev/nvidia-uvm"] * (
        not has_node
    )
    steps = (
        as_root(
            "Load the module and make its node", ("nvidia-modprobe", "-c0", "-u"), system.LOADS
        ),
    )
    if uvm.blocked_by and not uvm.loaded:
        steps = system.unblock(situation, uvm.blocked_by)
    return (
        Cause.DRIVER_UVM,
        "CUDA needs nvidia_uvm and its device node.",
        [*detail, *map(phrases.setting, uvm.blocked_by)],
        steps,
    )


def _fabric_manager(situation: Situation) -> _Explanation:
    host, version = situation.host, situation.kernel.module("nvidia").version
    detail = [f"the PCI bus has {host.nvswitches} NVSwitch device(s)"] * bool(host.nvswitches)
    stop = Run((("systemctl", "disable", "--now", "nvidia-fabricmanager"),))
    start = as_root("Start it", ("systemctl", "enable", "--now", "nvidia-fabricmanager"), stop)
    install = situation.distribution.install(
        "fabric_manager", branch=dotted(release(version)[:1]), version=version
    )
    steps: tuple[Step, ...] = (
        Step(f"On the host, run the Fabric Manager of exactly driver {version}"),
    )
    if host.fabric_manager == "absent":
        steps = (
            as_root(
                f"Install Fabric Manager, of exactly version {version}", install, system.INSTALLS
            ),
            start,
        )
    elif host.fabric_manager == "stopped":
        steps = (
            start,
            Step(f"If it stops again, its version is not the driver's ({version})").doing(Remark()),
        )
    elif host.fabric_manager == "running":
        steps = (
            as_root("Read why it has not finished", ("journalctl", "-u", "nvidia-fabricmanager")),
        )
    detail += [f"Fabric Manager is {host.fabric_manager}"] * bool(host.fabric_manager)
    return (
        Cause.DRIVER_FABRIC_MANAGER,
        "The GPUs are waiting for Fabric Manager to set up their NVSwitch.",
        detail,
        steps,
    )
