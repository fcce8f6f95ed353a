"""Releases that are newer than the tables, from what their metadata says."""

from __future__ import annotations

import re
from dataclasses import replace

from packaging.version import Version

from gpumend.knowledge import builds, tables
from gpumend.knowledge.builds import Build
from gpumend.model import requirements
from gpumend.model.releases import Published
from gpumend.model.versions import Release, dotted, release
from gpumend.planner.options import matches
from gpumend.planner.request import Wish
from gpumend.vendors.nvidia import tables as nvidia

# The package on PyPI whose metadata names the CUDA that it needs.
PACKAGES = {"torch": "torch", "tensorflow": "tensorflow", "onnxruntime": "onnxruntime-gpu"}


def newest_known(framework: str) -> Release:
    return max(release(version) for build in builds.builds(framework) for version in build.versions)


def is_beyond_tables(wish: Wish) -> bool:
    known = [version for build in builds.builds(wish.framework) for version in build.versions]
    newest = max(map(Version, known))
    floors = [clause for clause in wish.specifier.split(",") if not clause.startswith(("<", "!"))]
    is_later = any(bound >= newest for bound in requirements.bounds(",".join(floors)))
    return is_later and not any(matches(wish, version) for version in known)


def packages(framework: str) -> list[str]:
    """Those to read, one for each major version of CUDA that is still built."""
    if framework in PACKAGES:
        return [PACKAGES[framework]]
    series = newest_known(framework)[:2]
    current = (b for b in builds.builds(framework) if release(b.versions[-1])[:2] >= series)
    majors = sorted({build.toolkit[0] for build in current if build.vendor == "nvidia"})
    form = "jax-cuda{}-plugin" if framework == "jax" else "cupy-cuda{}x"
    return [form.format(major) for major in majors]


def infer(framework: str, published: Published) -> list[Build]:
    """Metadata does not list architectures, so they are those of the last known build for the
    same major version of CUDA, less any that its toolkit has dropped.
    """
    pins = [requirements.parse(line) for line in published.requires]
    floors = {p.name: re.search(r"[=>~]=([0-9.]+)", p.specifier) for p in pins}
    named = {name: release(floor[1]) for name, floor in floors.items() if floor}
    cuda = next(
        (v for n, v in named.items() if re.match("cuda-toolkit|nvidia-cuda-runtime", n)), ()
    )
    cudnn = next((version for name, version in named.items() if "cudnn" in name), ())
    in_name = re.search(r"cuda(\d+)", published.package)
    major = cuda[:1] or release(in_name and in_name[1])
    found = []
    for system in ("linux", "windows"):
        known = [b for b in builds.builds(framework) if b.pypi and b.os == system]
        known = [b for b in known if b.vendor == "nvidia" and major in ((), b.toolkit[:1])]
        last = max(known, key=lambda build: release(build.versions[-1]), default=None)
        if last is None or (
            release(last.versions[-1])[:2] < newest_known(framework)[:2] and system == "windows"
        ):
            continue
        toolkit = max(last.toolkit, cuda[:2])
        archs = tuple(
            arch
            for arch in last.archs
            if (family := nvidia.architecture(arch.rstrip("af"))) and family.known_to(toolkit)
        )
        caveat = (
            f"{framework} {published.version} is newer than gpumend's tables of {tables.date()}. "
            f"Its CUDA and Pythons are from its metadata; its architectures are assumed from "
            f"{last.versions[-1]}, and `gpumend check` reads the real ones once it is installed."
        )
        if pythons := published.pythons(system):
            found.append(
                replace(
                    last,
                    versions=(published.version,),
                    backend=f"cu{toolkit[0]}{toolkit[1]}",
                    pythons=pythons,
                    archs=archs,
                    cudnn=dotted(cudnn[:2]) or last.cudnn,
                    caveat=caveat,
                    unconfirmed=None,
                )
            )
    return found
