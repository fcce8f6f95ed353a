"""The first link: is there a card, is it ours to use, and is it sound?"""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice.system import REBOOT, initramfs
from gpumend.diagnose.coverage import lacks_code
from gpumend.diagnose.situation import Situation, is_passed_through
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.machine import Gpu, KernelEvent
from gpumend.vendors.amd import tables as rocm
from gpumend.vendors.nvidia import tables as nvidia

_CHECK_HARDWARE = Step(
    "If it happens again, check the card's power cables, cooling, slot and riser"
)


def absent(situation: Situation) -> Finding:
    host, facts = situation.host, situation.facts
    evidence = ["the PCI bus has no NVIDIA, AMD or Intel Arc card"]
    summary, steps = "This machine has no GPU to compute on.", []
    for gpu in facts.gpus:
        summary = f"The only GPU here is the {gpu.name}, which CUDA and ROCm do not serve."
        if gpu.vendor == "intel":
            steps.append(Step("If it is Arc graphics (Core Ultra), PyTorch's XPU build can use it"))
        elif gpu.vendor == "apple":
            steps.append(
                Step(
                    "On Linux an Apple GPU offers Vulkan and OpenCL only; PyTorch needs "
                    "macOS for it"
                )
            )
    if facts.gpus and facts.cuda.library and facts.cuda.library.kind == "driver":
        evidence.append("NVIDIA's driver is installed all the same")
        steps.insert(
            0,
            Step(
                "If this laptop has an NVIDIA card, it is switched off: see prime-select, "
                "envycontrol or the firmware's graphics mode"
            ),
        )
    if host.wsl:
        summary = "Windows shares no NVIDIA or AMD GPU with WSL."
        evidence = ["/usr/lib/wsl has no GPU vendor's compute libraries"]
        steps.append(
            Step("If this PC has such a card, update its driver in Windows, never inside WSL")
        )
    elif facts.variable("SLURM_JOB_ID"):
        steps.append(
            Step("Ask Slurm for a node that has one", ("srun", "--gpus=1", "--pty", "bash"))
        )
    elif host.virtual:
        evidence.append("it is a virtual machine, and no card is attached to it")
    elif not facts.gpus:
        steps.append(
            Step("If a card is fitted, check its seating, its power and the firmware's settings")
        )
    return Finding(Cause.GPU_ABSENT, "info", summary, tuple(evidence), tuple(steps))


def job_without_gpu(situation: Situation) -> Finding | None:
    """The node has cards, and Slurm gave this job none of them."""
    facts = situation.facts
    granted = facts.variable("SLURM_JOB_GPUS") or facts.variable("SLURM_STEP_GPUS")
    mask = facts.variable("CUDA_VISIBLE_DEVICES")
    refused = facts.cuda.status == 100 and facts.nvml.status == 0 and not facts.nvml.devices
    refused = refused or bool(situation.kernel.kfd_withheld and not situation.kernel.kfd)
    if not facts.variable("SLURM_JOB_ID") or granted or not (refused or mask == "NoDevFiles"):
        return None
    return Finding(
        Cause.GPU_ABSENT,
        "info",
        "This Slurm job was given no GPU.",
        (f"the node has {phrases.cards(situation.compute_cards)}", "SLURM_JOB_GPUS is not set"),
        (Step("Ask for one", ("srun", "--gpus=1", "--pty", "bash")),),
    )


def passthrough(situation: Situation) -> Iterator[Finding]:
    held = [gpu for gpu in situation.compute_cards if is_passed_through(gpu)]
    if not held:
        return
    left = [g for g in situation.major_cards if g.vendor in situation.vendors and g not in held]
    text = (
        "To use it here, take its id out of vfio-pci's settings (/etc/modprobe.d, the kernel's "
        "command line or driverctl)"
    )
    yield Finding(
        Cause.GPU_PASSTHROUGH,
        "info" if left else "error",
        f"The {phrases.cards(held)} is set aside for a virtual machine.",
        tuple(f"{gpu.slot} ({gpu.pci_id}) is bound to {gpu.module}" for gpu in held),
        () if left else (Step(text), initramfs(situation), REBOOT),
    )


def why_unsupported(situation: Situation, gpu: Gpu) -> str | None:
    named = gpu.pci_id is not None and gpu.pci_id not in gpu.name
    if gpu.vendor == "nvidia":
        # Cards too old for CUDA have a name but no capability, and ids below Kepler's.
        ancient = gpu.arch is None and named and (gpu.pci_id or "") < "10de:0fc0"
        if ancient or (sm_number(gpu.arch) or nvidia.OLDEST_SM) < nvidia.OLDEST_SM:
            return (
                "it is older than Kepler, and its last driver and CUDA release are long "
                "out of support"
            )
    elif gpu.vendor == "amd":
        codes = [f.code for f in situation.frameworks if f.backend == "rocm" and f.code]
        poses = [gpu.arch, *(o.pose for o in rocm.overrides(gpu.arch) if o.status != "unsound")]
        if any(pose and not lacks_code(code, pose) for code in codes for pose in poses):
            return None  # someone has built for it
        if note := rocm.retired(gpu.arch):
            return f"no current ROCm has code for {gpu.arch}. {note}"
    return None


def unsupported(situation: Situation) -> Iterator[Finding]:
    gpus = [seat.gpu for vendor in situation.vendors for seat in situation.seats(vendor)]
    reasons = {gpu: reason for gpu in gpus if (reason := why_unsupported(situation, gpu))}
    if reasons:
        # Beside a good card, it is for the rules about builds to say whether it gets in the way.
        severity: Severity = "error" if set(gpus) <= set(reasons) else "warning"
        yield Finding(
            Cause.GPU_UNSUPPORTED,
            severity,
            f"No current CUDA or ROCm supports the {phrases.cards(reasons)}.",
            tuple(dict.fromkeys(reasons.values())),
            (Step("Use the CPU, a program with a Vulkan or OpenCL back end, or a newer card"),),
            basis="table",
        )


def fault(situation: Situation) -> Iterator[Finding]:
    for gpu in situation.compute_cards:
        if gpu.vendor in situation.vendors and not is_passed_through(gpu):
            yield from _faults(situation, gpu)


def _faults(situation: Situation, gpu: Gpu) -> Iterator[Finding]:
    events = _since_last_start(situation, gpu)
    lost = [e for e in events if e.kind == "off-bus" or (e.kind, e.detail) == ("xid", "79")]
    if lost or not gpu.on_bus:
        evidence = [f"{gpu.slot} answers every read of its PCI registers with ff"] * (
            not gpu.on_bus
        )
        yield Finding(
            Cause.GPU_FAULT,
            situation.severity([gpu]) if situation.facts.cuda.status == 0 else "error",
            f"The {gpu.name} has fallen off the PCIe bus.",
            (*evidence, *(f"kernel log: {event.text}" for event in lost)),
            (Step("Power the machine off and on"), _CHECK_HARDWARE),
        )
        return
    answering = situation.facts.cuda.status == 0
    for event in events:
        xid = nvidia.xid(event.detail) if event.kind == "xid" else None
        if xid and xid.kind == "hardware" and not event.text.endswith("(None)"):
            yield Finding(
                Cause.GPU_FAULT,
                "warning",  # it may have been reset since; the rules of the driver know more
                f"The {gpu.name} reported Xid {event.detail} since boot: {xid.meaning}.",
                (f"kernel log: {event.text}", *["it answers now"] * answering),
                (Step(xid.action[:1].upper() + xid.action[1:]),),
            )
    hangs = [e for e in events if e.kind in ("ring-timeout", "reset-failed", "reset-succeeded")]
    if any(event.kind != "reset-succeeded" for event in hangs):
        dead = hangs[-1].kind == "reset-failed"
        yield Finding(
            Cause.GPU_FAULT,
            "error" if dead else "warning",
            f"The {gpu.name} has hung since boot{', and could not be reset' if dead else ''}.",
            tuple(f"kernel log: {event.text}" for event in hangs),
            (*[REBOOT] * dead, _CHECK_HARDWARE),
        )


def _since_last_start(situation: Situation, gpu: Gpu) -> list[KernelEvent]:
    """A card that was plugged in again, or whose driver was reloaded, has a clean record."""
    alone = len(situation.cards(gpu.vendor)) == 1
    events: list[KernelEvent] = []
    for event in situation.kernel.events:
        ours = ("NVRM" in event.text) == (gpu.vendor == "nvidia")
        if (event.kind, event.slot) == ("enumerated", gpu.slot) or (
            event.kind == "nvidia-loaded" and ours
        ):
            events = []
        elif event.slot == gpu.slot or (event.slot is None and alone and ours):
            events.append(event)
    return events


def narrow_link(situation: Situation) -> Iterator[Finding]:
    """Speed drops when a card idles, so only the width says anything at rest."""
    for gpu in (seat.gpu for vendor in situation.vendors for seat in situation.seats(vendor)):
        width, most = gpu.link_width, gpu.link_max_width
        if width and most and width * 4 <= most and not gpu.integrated:
            yield Finding(
                Cause.GPU_NARROW_LINK,
                "info",
                f"The {gpu.name} has {width} of its {most} PCIe lanes, which slows copies to it.",
                (f"{gpu.slot}: current_link_width {width}, max_link_width {most}",),
            )
