"""Whether the installed packages are the right ones, and only they."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpumend.diagnose import phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.builds import RIVALS, gpu_build
from gpumend.diagnose.incomplete import has_lost_gpu_support
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Remark
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework, Package
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.versions import release
from gpumend.zluda.rules import lacks_ptx

_FOR_ZLUDA = ("torch", "cuda", "amd")


def _packages(situation: Situation) -> tuple[Package, ...]:
    return situation.environment.packages if situation.environment else ()


def _named(found: list[Package]) -> str:
    return phrases.listed(f"{package.name} {package.version}" for package in found)


def _is_dependency(situation: Situation, framework: Framework) -> bool:
    """A build that cannot use the card, beside one that can, came along with some other package."""
    return (
        situation.named_framework is None
        and not situation.serves(framework)
        and bool(situation.gpu_frameworks)
    )


def source_tree(situation: Situation) -> Iterator[Finding]:
    for framework in situation.frameworks:
        if path := framework.shadowed_by:
            on_path = phrases.folder(path) in (
                situation.environment.site_folders if situation.environment else ()
            )
            step = Step(f"Run Python from a folder other than {phrases.folder(path)}")
            if path.endswith(".py"):
                step = Step(f"Rename {path}")
            elif on_path:
                step = shell.unset("PYTHONPATH", f"Take {phrases.folder(path)} off PYTHONPATH")
            yield Finding(
                Cause.FRAMEWORK_SOURCE_TREE_IMPORT,
                "warning" if _is_dependency(situation, framework) else "error",
                f"`import {framework.name}` here gets {path}, not the installed {framework.label}.",
                (f"it comes first on the import path, and is not a built {framework.name}",),
                (step,),
                framework=framework.name,
            )


def obsolete(situation: Situation) -> Iterator[Finding]:
    by_name = {package.name: package for package in reversed(_packages(situation))}
    old, plain = by_name.get("tensorflow-gpu"), by_name.get("tensorflow")
    if old is None or situation.named_framework not in (None, "tensorflow"):
        return
    is_empty = release(old.version) >= (2, 12)
    installed = next((f for f in situation.frameworks if f.name == "tensorflow"), None)
    if plain is None and not is_empty:
        return  # until 2.11 it was a real build, and before 2.1 the only GPU one
    # Two copies of one release are the same files, unless one is 1.x's CPU build.
    works = (
        installed
        and installed.backend != "cpu"
        and plain
        and (is_empty or plain.version == old.version)
    )
    modern = plain is None or release(plain.version) >= (2, 1)
    keep = (
        f"tensorflow=={plain.version}"
        if plain and modern
        else "tensorflow[and-cuda]"
        if modern
        else f"tensorflow-gpu=={old.version}"
    )
    yield Finding(
        Cause.FRAMEWORK_OBSOLETE_PACKAGE,
        "warning" if works else "error",
        "tensorflow-gpu 2.12 is an empty placeholder; the GPU build is plain tensorflow."
        if is_empty
        else "tensorflow-gpu and tensorflow overwrite each other's files.",
        (f"installed: {_named([package for package in (old, plain) if package])}",),
        (
            packages.uninstall(situation, "Remove them", *(p.name for p in (old, plain) if p)),
            packages.install(situation, "Install one again", keep),
        ),
        framework="tensorflow",
    )


def conflicts(situation: Situation) -> Iterator[Finding]:
    for framework in situation.frameworks:
        pattern = RIVALS.get(framework.name)
        site = phrases.folder(framework.path)
        rivals = [
            p
            for p in _packages(situation)
            if pattern and re.fullmatch(pattern, p.name) and p.site == site
        ]
        if len({package.name for package in rivals}) < 2:
            continue
        wanted = [
            p for p in rivals if re.search(r"gpu|cuda|rocm|migraphx|^tensorflow$", p.name)
        ] or rivals
        keep = next((p for p in wanted if p.name == framework.distribution), wanted[-1])
        removed = [package.name for package in rivals]
        install = f"{keep.name}=={keep.version}"
        if framework.name == "jax":
            removed.remove(keep.name)  # plugins share no files
            removed += [name.replace("-pjrt", "-plugin") for name in removed]
            install = f"jax[{keep.name.split('-')[1]}]=={framework.version}"
        clash = (
            "register the same platform"
            if framework.name == "jax"
            else "overwrite each other's files"
        )
        yield Finding(
            Cause.FRAMEWORK_CONFLICTING_PACKAGES,
            "warning"
            if _is_dependency(situation, framework) and framework.name != "onnxruntime"
            else "error",
            f"{_named(rivals)} {clash}.",
            (
                f"all are installed in {site}",
                *[f"what is there now is a {phrases.build(framework)} build"]
                * bool(framework.backend),
            ),
            (
                packages.uninstall(
                    situation,
                    "Remove them all" if keep.name in removed else "Remove the other",
                    *removed,
                ),
                packages.install(situation, "Install only one", install),
            ),
            framework=framework.name,
        )


def shared_folders(situation: Situation) -> Iterator[Finding]:
    families: dict[str, list[Package]] = {}
    for package in _packages(situation):
        if match := packages.SHARED_FOLDER.fullmatch(package.name):
            families.setdefault(f"{package.site}/{match[1]}", []).append(package)
    if doubled := [family for family in families.values() if len(family) > 1]:
        yield Finding(
            Cause.FRAMEWORK_CONFLICTING_PACKAGES,
            "warning",
            "NVIDIA wheels for two CUDA versions share their folders, and the last one "
            "installed wins.",
            tuple(map(_named, doubled)),
            (Step("Uninstall both of each pair, then install the one that the framework pins"),),
        )


def cannot_use_card(situation: Situation) -> Iterator[Finding]:
    for framework in situation.frameworks:
        if framework.backend is None or situation.serves(framework):
            continue
        if has_lost_gpu_support(situation, framework):
            continue
        if _has_no_windows_build(situation, framework) and not _is_dependency(situation, framework):
            yield _no_windows_build(framework, "error")
            continue
        vendor = situation.vendors[0]
        gpus = phrases.cards(seat.gpu for seat in situation.seats(vendor)) or phrases.cards(
            situation.major_cards
        )
        is_cpu = framework.backend == "cpu"
        cause = Cause.FRAMEWORK_CPU_BUILD if is_cpu else Cause.FRAMEWORK_WRONG_VENDOR
        summary = (
            f"{framework.label} is a {phrases.build(framework)} build, which cannot use the {gpus}."
        )
        record = phrases.short(framework.build_record or framework.path)
        evidence = (
            f"{record} {'shows no GPU support' if is_cpu else f'is for {phrases.build(framework)}'}"
        )
        if is_cpu and _is_dependency(situation, framework):
            summary = (
                f"{framework.label} is a CPU build, probably only a dependency; --framework "
                f"{framework.name} would judge it."
            )
            yield Finding(cause, "info", summary, (evidence,), framework=framework.name)
            continue
        steps = gpu_build(situation, framework, vendor)
        if (
            situation.on_windows
            and (framework.name, framework.backend, vendor) == _FOR_ZLUDA
            and not lacks_ptx(framework.code)
        ):
            text = "Or keep this build and try it on ZLUDA, which runs only a part of CUDA"
            steps += (Step(text, ("gpumend", "zluda", "install")).doing(Remark()),)
        # Packages for AMD often pull in the default CUDA build of some other framework.
        incidental = _is_dependency(situation, framework) and framework.name != "torch"
        yield Finding(
            cause,
            "warning" if incidental else "error",
            summary,
            (evidence,),
            steps,
            framework=framework.name,
        )


def _has_no_windows_build(situation: Situation, framework: Framework) -> bool:
    is_late = framework.name == "tensorflow" and release(framework.version) >= (2, 11)
    return situation.on_windows and (is_late or framework.name == "jax")


def _no_windows_build(framework: Framework, severity: Severity) -> Finding:
    is_jax = framework.name == "jax"
    return Finding(
        Cause.FRAMEWORK_NO_WINDOWS_GPU,
        severity,
        f"{framework.label} cannot use a GPU on native Windows.",
        (
            "JAX has no GPU plugin for Windows"
            if is_jax
            else "TensorFlow's last GPU build for Windows was 2.10",
        ),
        (Step("Use WSL 2" if is_jax else "Use WSL 2, or TensorFlow 2.10"),),
        basis="table",
        framework=framework.name,
    )


def no_windows_gpu(situation: Situation) -> Iterator[Finding]:
    """For a log, which may not say which card there is."""
    for framework in () if situation.gpu_frameworks else situation.frameworks:
        if _has_no_windows_build(situation, framework) and framework.name == "tensorflow":
            yield _no_windows_build(framework, "warning")


def other_python(situation: Situation) -> Iterator[Finding]:
    environment = situation.environment
    for framework in situation.gpu_frameworks:
        if environment and framework.built_for_python:
            text = f"Use Python {framework.built_for_python}, or install it for this one"
            yield Finding(
                Cause.FRAMEWORK_NO_WHEEL,
                "error",
                f"{framework.label} was built for Python {framework.built_for_python}, and this "
                f"is {environment.version}.",
                (f"the modules in {framework.path} are made for another Python",),
                (packages.reinstall(situation, text, framework.distribution, framework.version),),
                framework=framework.name,
            )


def broken_interpreter(situation: Situation) -> Iterator[Finding]:
    environment = situation.environment
    if environment and environment.broken:
        yield Finding(
            Cause.ENVIRONMENT_BROKEN_INTERPRETER,
            "error",
            f"{environment.python} cannot run this environment.",
            (environment.broken,),
            (
                Step(
                    f"Install Python {environment.version or ''} again, or create the "
                    "environment anew"
                ),
            ),
        )
