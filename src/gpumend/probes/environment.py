"""One Python environment: its packages, and each framework in it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpumend.model.environment import Damage, Environment, Framework, Package
from gpumend.probes.completeness.survey import Completeness
from gpumend.probes.python.settings import Settings
from gpumend.probes.python.site import Site, modules_in
from gpumend.probes.reader import Reader
from gpumend.registry import PROGRAMS

_RELEVANT = re.compile(
    r"(?:intel-)?(?:torch|tensorflow|jax|onnxruntime|cupy|triton|nvidia|cuda|rocm|amd|tensorrt)\b.*"
    r"|torch(?:vision|audio)|tf-nightly.*|jaxlib|keras|numpy|pip"
)
_RELEVANT_IN_CONDA = re.compile(
    r"(pytorch.*|cpuonly|cuda(?:toolkit|-version)|cudnn|mkl)-([^-]+)-[^-]+\.json"
)


class Probe(NamedTuple):
    """Of one framework."""

    built: str  # a pattern that matches in its package only once that is built
    read: Callable[[str], Framework]


def read_environment(
    reader: Reader,
    site: Site,
    settings: Settings,
    probe: Callable[[str], Probe],
    lacking: Sequence[str] = (),
) -> Environment:
    """`lacking` are libraries that the interpreter itself does not find."""
    interpreter, quiet = site.interpreter, reader.quietly()
    packages = [
        Package(
            d.name, d.version, os.path.dirname(d.path), quiet.text(f"{d.path}/INSTALLER", 32) or ""
        )
        for d in site.distributions
        if _RELEVANT.fullmatch(d.name)
    ]
    for entry in quiet.names(f"{interpreter.prefix}/conda-meta"):
        if match := _RELEVANT_IN_CONDA.fullmatch(entry):
            packages.append(Package(match[1], match[2], interpreter.prefix, "conda"))
    frameworks = tuple(filter(None, (_framework(reader, site, name, probe) for name in PROGRAMS)))
    return Environment(
        python=interpreter.path,
        prefix=interpreter.prefix,
        kind=interpreter.kind,
        version=interpreter.version,
        chosen_by=interpreter.chosen_by,
        broken=interpreter.broken
        or (f"it needs {lacking[0]}, which is not found" if lacking else None),
        externally_managed=quiet.exists(
            f"{interpreter.library(interpreter.prefix)}/EXTERNALLY-MANAGED"
        ),
        site_folders=tuple(site.listing),
        packages=tuple(packages),
        settings=settings.entries,
        frameworks=frameworks,
        damage=tuple(_damage(reader, site, settings, frameworks)),
    )


def _damage(
    reader: Reader, site: Site, settings: Settings, frameworks: Sequence[Framework]
) -> Iterator[Damage]:
    completeness = Completeness(reader, site)
    for name in PROGRAMS:
        framework = next((found for found in frameworks if found.name == name), Framework(name))
        try:
            yield from completeness.damage(framework, settings.variables(os.environ, name))
        except Exception as error:  # a layout that we did not foresee must not cost the rest
            subject = framework.path or name
            reader.gap(subject, f"gpumend failed on it, which is worth reporting: {error!r}")


def _framework(
    reader: Reader, site: Site, name: str, probe_of: Callable[[str], Probe]
) -> Framework | None:
    installed = list(site.modules(name))
    if not installed:
        if (found := site.distribution(name)) and found.path.endswith(".dist-info"):
            reader.gap(found.path, f"it is installed, but {name}/__init__.py is not found")
        return None
    probe = probe_of(name)
    try:
        here = list(modules_in(os.getcwd(), name))
    except OSError:
        here = []
    # Python takes the first; one that was never built is a source tree or a namesake.
    package = next((path for path in installed if reader.glob(path, probe.built)), None)
    if package is None:
        package = installed[-1]
        reader.names(package)
        reader.gap(package, "it does not look like a complete installation")
        return Framework(name, path=package)
    first = [*(path for path in here if not reader.glob(path, probe.built)), *installed][0]
    try:
        framework = probe.read(package)
    except Exception as error:  # a layout that we did not foresee must not cost the rest
        reader.gap(package, f"gpumend failed on it, which is worth reporting: {error!r}")
        return Framework(name, path=package)
    return replace(framework, shadowed_by=first if first != package else None)
