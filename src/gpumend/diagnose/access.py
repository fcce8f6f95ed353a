"""Whether this process may reach the card: containers, device nodes, and other users of it."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice.system import INSTALLS, as_root
from gpumend.diagnose.program_rules import rules_of
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Await, Run
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import DeviceNode, Gpu

_CONTEXT_BYTES = 256 << 20  # about what a process takes on a card before it allocates anything
_DOCKER_SHM = 64 << 20
_PROHIBITED, _EXCLUSIVE = 2, 3


def _restart_with(
    situation: Situation, docker: str, podman: str, apptainer: str, resource: str
) -> Step:
    engine = (situation.host.container or "").lower()
    if engine == "kubernetes":
        return Step(f"Ask for {resource}: 1 under the pod's resources.limits")
    flags = {"podman": podman, "apptainer": apptainer}.get(engine, docker)
    return Step(f"Start the container again with {flags}")


def control_node(situation: Situation) -> str:
    if any(gpu.module == "nvgpu" for gpu in situation.cards("nvidia")):
        return "/dev/nvmap"
    return "/dev/dxg" if situation.host.wsl else "/dev/nvidiactl"


def nvidia_container(situation: Situation) -> Iterator[Finding]:
    facts = situation.facts
    if not situation.host.container or facts.cuda.status == 0:
        return
    path = control_node(situation)
    control = situation.kernel.node(path)
    cards = [
        node
        for node in situation.kernel.nodes
        if node.path[11:].isdigit() and "nvidia" in node.path
    ]
    evidence = []
    if control is None:
        evidence.append(f"it has no {path}")
    elif not cards and path == "/dev/nvidiactl":
        evidence.append("it has /dev/nvidiactl, but no card's own node")
    elif not control.accessible and control.mode & 0o006 == 0o006:
        evidence.append(
            f"{control.path} is there, but the container's device rules refuse it, as after a "
            "`systemctl daemon-reload` on the host"
        )
    libraries = [facts.cuda.library, *facts.cuda.others]
    has_driver = any(library and library.kind in ("driver", "wsl") for library in libraries)
    if not has_driver and not situation.unread("driver-library"):
        evidence.append("the host's libcuda.so.1 is not mounted in it")
    if not evidence:
        return
    steps = [
        _restart_with(
            situation, "--gpus all", "--device nvidia.com/gpu=all", "--nv", "nvidia.com/gpu"
        )
    ]
    for name, good in (
        ("NVIDIA_VISIBLE_DEVICES", "all"),
        ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility"),
    ):
        value = facts.variable(name)
        lacking = (
            "compute" not in (value or "compute") and value != "all"
            if "CAPAB" in name
            else value in ("", "none")
        )
        if lacking:
            evidence.append(f"{name} is '{value}'")
            steps.append(Step(f"Start it with {name}={good}"))
    summary = (
        "This container has no access to the host's "
        f"{phrases.cards(situation.cards('nvidia')) or 'GPU'}."
    )
    yield Finding(Cause.CONTAINER_NO_GPU_ACCESS, "error", summary, tuple(evidence), tuple(steps))


def amd_nodes(situation: Situation) -> Iterator[Finding]:
    kernel = situation.kernel
    renders = [seat.node.render_node for seat in situation.amd_devices if seat.node]
    renders = renders or [gpu.node for gpu in situation.cards("amd")]
    lacking = ["/dev/kfd"] * (kernel.node("/dev/kfd") is None)
    if any(renders) and not any(map(kernel.node, renders)):
        lacking += filter(None, renders)
    hidden = not situation.amd_devices and situation.host.container
    evidence = tuple(f"there is no {path}" for path in lacking) or ("KFD shows it no GPU",)
    if (lacking or hidden) and situation.host.container:
        flags = "--device /dev/kfd --device /dev/dri"
        yield Finding(
            Cause.CONTAINER_NO_GPU_ACCESS,
            "error",
            f"This container has no access to the host's {phrases.cards(situation.cards('amd'))}.",
            evidence,
            (
                _restart_with(
                    situation, flags, f"{flags} --group-add keep-groups", "--rocm", "amd.com/gpu"
                ),
            ),
        )
    elif kernel.kfd_withheld and not kernel.kfd:
        step = Step("Ask the scheduler, or whatever limits this process's devices, for a GPU")
        yield Finding(
            Cause.DEVICE_PERMISSION,
            "error",
            "This process's device rules allow it no GPU.",
            evidence,
            (step,),
        )
    elif lacking:
        step = as_root(
            "Have udev make the nodes again, or restart the machine",
            ("udevadm", "trigger", "--action=add"),
        )
        yield Finding(
            Cause.DEVICE_PERMISSION,
            "error",
            "amdgpu is loaded, but its device nodes are missing.",
            evidence,
            (step,),
        )
    else:
        # ROCr gives up altogether if permissions deny it any one render node.
        nodes = [node for node in map(kernel.node, ("/dev/kfd", *renders)) if node]
        yield from _permission(situation, [node for node in nodes if not node.accessible])


def nvidia_nodes(situation: Situation) -> Iterator[Finding]:
    if situation.facts.cuda.status == 0:
        return
    nodes = [node for node in situation.kernel.nodes if node.path.startswith("/dev/nv")]
    own = [node for node in nodes if node.path[11:].isdigit()]
    needed = [node for node in nodes if node not in own or not any(n.accessible for n in own)]
    yield from _permission(situation, [node for node in needed if not node.accessible])


def intel_nodes(situation: Situation) -> Iterator[Finding]:
    nodes = [
        node for seat in situation.seats("intel") if (node := situation.kernel.node(seat.gpu.node))
    ]
    if not any(node.accessible for node in nodes):
        yield from _permission(situation, nodes)


def _permission(situation: Situation, denied: list[DeviceNode]) -> Iterator[Finding]:
    if not denied:
        return
    evidence = [
        f"{n.path} is {stat.filemode(n.mode)[1:]}, group {n.group}" for n in dict.fromkeys(denied)
    ][:4]
    by_group = [
        n for n in denied if n.mode & 0o060 == 0o060 and not n.holds_group and n.group != "root"
    ]
    groups = list(dict.fromkeys(node.group for node in by_group))
    login = Step("Log out and in again, since a login keeps the groups that it began with").doing(
        Await()
    )
    steps: tuple[Step, ...]
    if not groups:
        steps = (
            Step(
                "Have an administrator open these nodes to you: see udev's rules, "
                "NVreg_DeviceFileMode, or the job's device limits"
            ),
        )
    elif situation.host.container:
        steps = (
            Step(f"Start the container again with {' '.join(f'--group-add {g}' for g in groups)}"),
        )
    elif all(node.listed_in_group for node in by_group):
        evidence.append(
            f"you are a member of {phrases.listed(groups)}, but this login is older than that"
        )
        steps = (login,)
    else:
        evidence.append(f"you are not in the {phrases.listed(groups)} group")
        user = situation.host.user
        new = list(dict.fromkeys(node.group for node in by_group if not node.listed_in_group))
        command = ("usermod", "--append", "--groups", ",".join(new), user)
        leave = Run(tuple(("gpasswd", "--delete", user, group) for group in new))
        steps = (as_root("Join the group", command, leave), login)
    summary = f"You may not open {phrases.listed((node.path for node in denied), 3)}."
    yield Finding(Cause.DEVICE_PERMISSION, "error", summary, tuple(evidence), steps)


def _holders(gpus: Iterable[Gpu]) -> Iterator[str]:
    for gpu in dict.fromkeys(gpus):
        for holder in gpu.holders[:5]:
            who = f"process {holder.pid}" + (f" ({holder.program})" if holder.program else "")
            yield (
                f"{who} holds "
                f"{f'{phrases.size(holder.memory)} of ' if holder.memory else ''}{gpu.slot}"
            )


def busy(situation: Situation) -> Iterator[Finding]:
    visible = {seat.gpu.slot for seat in situation.seats("nvidia")}
    devices = [d for d in situation.facts.nvml.devices if d.slot is None or d.slot in visible]
    reasons, steps, held = [], [], []
    for device in devices:
        where = ("-i", device.slot) if device.slot else ()
        if device.mig_enabled and device.mig_instances == 0:
            reasons.append(f"{device.name} is in MIG mode and has no instances")
            steps.append(
                as_root("Turn MIG off, or create an instance", ("nvidia-smi", *where, "-mig", "0"))
            )
        elif device.compute_mode == _PROHIBITED:
            reasons.append(f"{device.name} is in the compute mode Prohibited")
            steps.append(as_root("Allow programs on it", ("nvidia-smi", *where, "-c", "DEFAULT")))
        elif device.compute_mode == _EXCLUSIVE and device.processes and not situation.host.mps:
            reasons.append(f"{device.name} is in exclusive mode, and a process holds it")
            steps.append(Step("Wait for that process, or end it if it is yours", ("nvidia-smi",)))
            held += [g for g in situation.cards("nvidia") if device.slot in (g.slot, None)]
    if reasons:
        every = len(reasons) == len(devices)
        summary = "The GPU accepts no new program." if every else "A GPU accepts no new program."
        yield Finding(
            Cause.GPU_BUSY,
            "error" if every else "warning",
            summary,
            (*reasons, *_holders(held)),
            tuple(dict.fromkeys(steps)),
            basis="driver",
        )


def memory_full(situation: Situation) -> Iterator[Finding]:
    for vendor in situation.vendors:
        gpus = [seat.gpu for seat in situation.chosen(vendor)]
        full = {
            gpu: (
                f"{gpu.slot}: {phrases.size(gpu.memory_used)} of "
                f"{phrases.size(gpu.memory_total)} in use"
            )
            for gpu in gpus
            # An integrated GPU goes on into the system's memory.
            if gpu.memory_total
            and gpu.memory_used
            and not gpu.integrated
            and gpu.memory_total - gpu.memory_used < min(_CONTEXT_BYTES, gpu.memory_total // 10)
        }
        if full:
            command = ("nvidia-smi",) if vendor == "nvidia" else ("fuser", "-v", "/dev/kfd")
            yield Finding(
                Cause.GPU_OUT_OF_MEMORY,
                "error" if len(full) == len(set(gpus)) else "warning",
                f"Other programs have filled the memory of the {phrases.cards(full)}.",
                (*full.values(), *_holders(full)),
                (
                    Step(
                        "Find the processes that hold it; nothing in a new process can free it",
                        command,
                    ),
                ),
                basis="driver",
            )


def small_shm(situation: Situation) -> Iterator[Finding]:
    shm = situation.host.shm_bytes
    uses_it = (
        any(rules_of(f.name).uses_shared_memory for f in situation.gpu_frameworks)
        or len(situation.major_cards) > 1
    )
    if situation.host.container and shm is not None and shm <= _DOCKER_SHM and uses_it:
        in_pod = situation.host.container == "Kubernetes"
        yield Finding(
            Cause.CONTAINER_SHM_TOO_SMALL,
            "warning",
            "/dev/shm is too small for data-loader workers and NCCL.",
            (f"it holds {phrases.size(shm)}",),
            (
                Step(
                    "Mount an emptyDir with medium: Memory at /dev/shm"
                    if in_pod
                    else "Start the container with --shm-size=8g"
                ),
            ),
        )


def container_toolkit(situation: Situation) -> Iterator[Finding]:
    host = situation.host
    if (
        "nvidia" in situation.vendors
        and host.container_engines
        and not (host.container_toolkit or host.container or host.wsl)
    ):
        commands = situation.distribution.commands("container_toolkit")
        yield Finding(
            Cause.CONTAINER_TOOLKIT_MISSING,
            "info",
            "Containers cannot use this GPU until the NVIDIA Container Toolkit is installed.",
            (f"{phrases.listed(host.container_engines)} is installed, and nvidia-ctk is not",),
            (
                as_root(
                    "Install it, from NVIDIA's repository for it",
                    next(iter(commands), ()),
                    INSTALLS,
                ),
                Step("Restart the container engine, which stops its containers").doing(Await()),
            ),
        )
