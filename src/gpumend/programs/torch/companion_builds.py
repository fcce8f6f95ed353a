"""The torchvision and torchaudio that go with a build of torch."""

from __future__ import annotations

from gpumend.knowledge import builds
from gpumend.model import requirements
from gpumend.model.versions import release


def companion(name: str, torch: str, specifier: str = "", *, newest: bool = True) -> str | None:
    """Of several that accept this torch, the one released with it; failing that the newest, or
    for a CUDA that PyTorch has since left behind, the oldest.
    """
    number = release(torch)
    series = builds.companion_series(name, number)
    fitting = []
    for version, found in builds.published(name).items():
        pins = [pin for pin in map(requirements.parse, found.requires) if pin.name == "torch"]
        accepted = all(requirements.accepts(pin.specifier, torch) for pin in pins)
        is_open = pins and not pins[0].specifier.startswith("==")
        in_series = release(version)[:2] == series
        if accepted and (in_series or is_open) and requirements.accepts(specifier, version):
            fitting.append(version)
    began_with_it = series != builds.companion_series(name, (number[0], number[1] - 1))
    same_patch = [v for v in fitting if began_with_it and release(v) == (*series, *number[2:3])]
    return next(iter(same_patch or fitting[:: -1 if newest else 1]), None)
