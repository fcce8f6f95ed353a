"""Reads what `torch.utils.collect_env` and torch's warnings say about its build."""

from __future__ import annotations

import re
from dataclasses import replace

from gpumend.knowledge import builds
from gpumend.logs.interfaces import Messages
from gpumend.logs.mentions import SITE, Mentioned
from gpumend.model.code import CodeGroup, DeviceCode
from gpumend.model.environment import Backend, Extension, Framework
from gpumend.model.facts import Facts
from gpumend.model.names import System
from gpumend.model.versions import dotted, release

# These kinds of mention are defined in messages.json.
_ARCHITECTURES, _CUDA, _ROCM = "code", "torch's CUDA", "torch's ROCm"
_COMPANIONS = ("torchvision", "torchaudio")


class TorchMessages(Messages):
    def add_facts(self, facts: Facts, mentioned: Mentioned) -> Facts:
        if "torch" not in mentioned.versions and not mentioned.of(_ARCHITECTURES):
            return facts
        assert facts.environment  # a log always has one
        others = [framework for framework in facts.frameworks if framework.name != "torch"]
        frameworks = (_torch(mentioned, facts.host.kind), *others)
        return replace(facts, environment=replace(facts.environment, frameworks=frameworks))


def _torch(mentioned: Mentioned, system: System) -> Framework:
    versions = mentioned.versions
    version = versions.get("torch", "")
    backend, toolkit = _tagged_build(version)
    if backend is None:
        backend, toolkit = _reported_build(mentioned.last(_CUDA), mentioned.last(_ROCM))
    code = None
    if targets := tuple(mentioned.last(_ARCHITECTURES).split()):
        backend, code = "cuda", DeviceCode("its list of architectures", (CodeGroup(targets, 1),))
    # The table is of Linux's releases; nightly and Windows builds differ from them.
    elif "+" in version and "dev" not in version and system != System.WINDOWS:
        code = _published_code(version)
    return Framework(
        "torch",
        version,
        "torch",
        f"{SITE}/torch",
        backend,
        toolkit,
        build_record="its version",
        code=code,
        extensions=tuple(_companion(n, versions[n]) for n in _COMPANIONS if n in versions),
    )


def _tagged_build(version: str) -> tuple[Backend | None, str | None]:
    """Reads the backend and its toolkit's version from a tag such as +cu124."""
    tag = version.partition("+")[2]
    if match := re.match(r"cu([0-9]{1,2})([0-9])\b", tag):
        return "cuda", ".".join(match.groups())
    if tag.startswith("rocm"):
        return "rocm", dotted(release(tag[4:])[:2]) or None
    plain: dict[str, Backend] = {"cpu": "cpu", "xpu": "xpu"}
    return plain.get(tag), None


def _reported_build(cuda: str, rocm: str) -> tuple[Backend | None, str | None]:
    """Reads the same from the lines that say what was used to build it."""
    if release(cuda):
        return "cuda", cuda
    if rocm:
        return "rocm", dotted(release(rocm)[:2])
    if cuda in ("None", "Could not collect"):
        return "cpu", None
    return None, None


def _published_code(version: str) -> DeviceCode | None:
    tag, series = version.partition("+")[2], release(version)[:2]
    for build in reversed(builds.builds("torch")):
        is_official = build.os == "linux" and not (build.index or build.doubts)
        if is_official and (release(build.versions[0])[:2], build.backend) == (series, tag):
            return DeviceCode("by gpumend's table, that build", (CodeGroup(build.archs, 1),))
    return None


def _companion(name: str, version: str) -> Extension:
    backend, toolkit = _tagged_build(version)
    return Extension(name, version, name, backend=backend, toolkit=toolkit)


PART = TorchMessages()
