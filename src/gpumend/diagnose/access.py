"""Whether this process may reach the card: containers, device nodes, and other users of it."""

from __future__ import annotations

import stat
from collections.abc import Iterable, Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice.system import as_root
from gpumend.diagnose.machine_rules import (
    vendor_rules,
)
from gpumend.diagnose.program_rules import rules_of
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Await, Run
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import DeviceNode, Gpu

_CONTEXT_BYTES = 256 << 20  # about what a process takes on a card before it allocates anything
_DOCKER_SHM = 64 << 20
_LOG_IN_AGAIN = Step("Log out and in again, since a login keeps the groups that it began with")


def restart_container(
    situation: Situation, *, docker: str, podman: str, apptainer: str, resource: str
) -> Step:
    """Tell how to pass the cards in, given each engine's flags and the name of a pod's resource."""
    engine = (situation.host.container or "").lower()
    if engine == "kubernetes":
        return Step(f"Ask for {resource}: 1 under the pod's resources.limits")
    flags = {"podman": podman, "apptainer": apptainer}.get(engine, docker)
    return Step(f"Start the container again with {flags}")


def permission(situation: Situation, needed: Iterable[DeviceNode]) -> Iterator[Finding]:
    """Find those of the nodes that this user may not open."""
    denied = list(dict.fromkeys(node for node in needed if not node.accessible))
    if not denied:
        return
    evidence = [f"{n.path} is {stat.filemode(n.mode)[1:]}, group {n.group}" for n in denied[:4]]
    by_group = [
        n for n in denied if n.mode & 0o060 == 0o060 and not n.holds_group and n.group != "root"
    ]
    groups = list(dict.fromkeys(node.group for node in by_group))
    to_join = list(dict.fromkeys(node.group for node in by_group if not node.listed_in_group))
    if not groups:
        text = (
            "Have an administrator open these nodes to you: see udev's rules, "
            "NVreg_DeviceFileMode, or the job's device limits"
        )
        steps = [Step(text)]
    elif situation.host.container:
        flags = " ".join(f"--group-add {group}" for group in groups)
        steps = [Step(f"Start the container again with {flags}")]
    elif not to_join:
        evidence.append(
            f"you are a member of {phrases.listed(groups)}, but this login is older than that"
        )
        steps = [_LOG_IN_AGAIN.doing(Await())]
    else:
        evidence.append(f"you are not in the {phrases.listed(groups)} group")
        user = situation.host.user
        command = ("usermod", "--append", "--groups", ",".join(to_join), user)
        leave = Run(tuple(("gpasswd", "--delete", user, group) for group in to_join))
        steps = [as_root("Join the group", command, leave), _LOG_IN_AGAIN.doing(Await())]
    summary = f"You may not open {phrases.listed((node.path for node in denied), 3)}."
    yield Finding(Cause.DEVICE_PERMISSION, "error", summary, tuple(evidence), tuple(steps))


def holders(gpus: Iterable[Gpu]) -> Iterator[str]:
    """Name the processes that hold the cards, as evidence."""
    for gpu in dict.fromkeys(gpus):
        for holder in gpu.holders[:5]:
            program = f" ({holder.program})" if holder.program else ""
            share = f"{phrases.size(holder.memory)} of " if holder.memory else ""
            yield f"process {holder.pid}{program} holds {share}{gpu.slot}"


def _why_full(gpu: Gpu) -> str | None:
    used, total = gpu.memory_used, gpu.memory_total
    if (
        not used or not total or gpu.integrated
    ):  # an integrated GPU goes on into the system's memory
        return None
    if total - used >= min(_CONTEXT_BYTES, total // 10):
        return None
    return f"{gpu.slot}: {phrases.size(used)} of {phrases.size(total)} in use"


def memory_full(situation: Situation) -> Iterator[Finding]:
    for vendor in situation.vendors:
        gpus = [device.gpu for device in situation.chosen(vendor)]
        if full := {gpu: why for gpu in gpus if (why := _why_full(gpu))}:
            text = "Find the processes that hold it; nothing in a new process can free it"
            yield Finding(
                Cause.GPU_OUT_OF_MEMORY,
                "error" if len(full) == len(set(gpus)) else "warning",
                f"Other programs have filled the memory of the {phrases.cards(full)}.",
                (*full.values(), *holders(full)),
                (Step(text, vendor_rules(vendor).list_processes),),
                basis="driver",
            )


def small_shm(situation: Situation) -> Iterator[Finding]:
    container, shm = situation.host.container, situation.host.shm_bytes
    if not container or shm is None or shm > _DOCKER_SHM:
        return
    has_workers = any(rules_of(f.name).uses_shared_memory for f in situation.gpu_frameworks)
    if has_workers or len(situation.major_cards) > 1:
        text = "Start the container with --shm-size=8g"
        if container == "Kubernetes":
            text = "Mount an emptyDir with medium: Memory at /dev/shm"
        yield Finding(
            Cause.CONTAINER_SHM_TOO_SMALL,
            "warning",
            "/dev/shm is too small for data-loader workers and NCCL.",
            (f"it holds {phrases.size(shm)}",),
            (Step(text),),
        )
