"""Healthy machines as facts, for a test to break in one place."""

from dataclasses import replace

from gpumend.diagnose.diagnose import diagnose
from gpumend.model.code import CodeGroup, DeviceCode
from gpumend.model.driver import DriverAnswer, DriverApi, DriverDevice, DriverLibrary
from gpumend.model.environment import Environment, Framework, Package
from gpumend.model.facts import Facts, Variable
from gpumend.model.machine import DeviceNode, Gpu, Host, Kernel, KernelModule, KfdNode
from gpumend.render.text import command_line

HOST = Host(kernel="6.8", machine="x86_64", glibc="2.39", distribution_ids=("ubuntu", "debian"))


def code(*targets):
    return DeviceCode("lib.so", (CodeGroup(targets, 10),))


def torch(**changes):
    built = Framework("torch", "2.6.0+cu124", "torch", "/e/torch", "cuda", "12.4")
    return replace(built, **{"code": code("sm_60", "sm_80", "sm_90"), **changes})


def environment(*frameworks, packages=()):
    installed = tuple(Package(name, version, "/e") for name, version in [("pip", "25"), *packages])
    return Environment("/e/python", "/e", "venv", "3.12", packages=installed, frameworks=frameworks)


def variables(**values):
    return tuple(Variable(*item) for item in values.items())


def nvidia(*archs, driver="580.95.05", cuda="13.0", **changes):
    gpus = [
        Gpu(
            f"0000:0{i}:00.0",
            "nvidia",
            "Card",
            arch,
            pci_id="10de:2000",
            module="nvidia",
            node=f"/dev/nvidia{i}",
        )
        for i, arch in enumerate(archs)
    ]
    paths = ["/dev/nvidiactl", "/dev/nvidia-uvm", *(gpu.node for gpu in gpus)]
    answer = DriverAnswer(
        "answered", "", 0, cuda, tuple(DriverDevice("Card", g.slot, g.arch) for g in gpus)
    )
    facts = Facts(
        host=HOST,
        gpus=tuple(gpus),
        kernel=Kernel(
            (KernelModule("nvidia", True, driver),),
            nodes=tuple(DeviceNode(p, True, 0o666) for p in paths),
        ),
        cuda=DriverApi(
            DriverLibrary("/lib/libcuda.so.1", "ld.so.cache", "driver", driver), (), answer
        ),
    )
    return replace(facts, **changes)


def amd(*archs, **changes):
    gpus = [
        Gpu(
            f"0000:0{i}:00.0",
            "amd",
            "Card",
            arch,
            module="amdgpu",
            node=f"/dev/dri/renderD{128 + i}",
        )
        for i, arch in enumerate(archs)
    ]
    nodes = tuple(DeviceNode(path, True) for path in ("/dev/kfd", *(gpu.node for gpu in gpus)))
    kfd = tuple(KfdNode(i, gpu.slot, gpu.arch, None, gpu.node) for i, gpu in enumerate(gpus, 1))
    kernel = Kernel((KernelModule("amdgpu", True),), kfd=kfd, nodes=nodes)
    return replace(Facts(HOST, tuple(gpus), kernel), **changes)


def cuinit(facts, status):
    answer = replace(facts.cuda.answer, status=status, devices=())
    return replace(facts, cuda=replace(facts.cuda, answer=answer))


def outcome(facts, **options):
    """The root cause or "ready", and every step of the first finding as one text."""
    report = diagnose(facts, **options)
    first = report.findings[0] if report.findings else None
    steps = " ".join(f"{step.text} {command_line(step)}" for step in (first.steps if first else ()))
    return "ready" if report.verdict == "ready" else first.id, steps
