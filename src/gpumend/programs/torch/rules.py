"""What is particular to PyTorch in a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpumend.diagnose.program_rules import ProgramRules
from gpumend.diagnose.situation import Situation
from gpumend.model.actions import Packages, Remark
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework
from gpumend.model.findings import Finding, Step
from gpumend.model.names import Vendor

_PACKAGES = ("torch", "torchvision", "torchaudio")


class TorchRules(ProgramRules):
    public_packages = "|".join(_PACKAGES)
    conda_packages = r"(?:pytorch|cpuonly).*"
    suffixed_packages = _PACKAGES
    finds_wheels_since = (1, 13)
    compares_amd_masks_since = (2, 7)  # in torch/cuda/__init__.py
    preloads_libraries = True
    compiles_extensions = True
    uses_shared_memory = True

    def check_companions(self, situation: Situation, framework: Framework) -> Iterator[Finding]:
        # Until torch itself loads, nothing can be said of what loads after it.
        loads = all(x.path and not x.defect for x in framework.libraries if x.need == "linked")
        if loads and framework.extensions:
            from gpumend.programs.torch.companions import mismatches

            yield from mismatches(situation, framework)

    def review(
        self, situation: Situation, framework: Framework, finding: Finding
    ) -> Finding | None:
        if finding.id == Cause.LIBRARY_CUDNN_MISMATCH:
            is_waived = situation.facts.variable("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"
            return None if is_waived else finding
        if finding.id == Cause.FRAMEWORK_WRONG_VENDOR:
            # Whoever has torch beside another framework most likely means to use it too.
            steps = (*finding.steps, *_zluda_steps(situation, framework))
            return replace(finding, severity="error", steps=steps)
        return finding

    def bundles(self, situation: Situation, framework: Framework, soname: str) -> bool:
        bundles_all = framework.backend == "rocm" or situation.on_windows
        return bundles_all or "torch" in soname or soname.startswith(("libc10", "_C."))

    def same_build(self, situation: Situation, name: str, version: str) -> Packages | None:
        public, _, local = version.partition("+")
        if name not in _PACKAGES or not local:
            return None
        from gpumend.knowledge import builds
        from gpumend.programs.torch.builds import index_of

        torch = next((f.version for f in situation.facts.frameworks if f.name == "torch"), version)
        known = (b for b in builds.builds("torch") if torch.partition("+")[0] in b.versions)
        build = next(
            (b for b in known if b.os == situation.host.system and (b.local or b.backend) == local),
            None,
        )
        if build and build.pypi:  # its wheel there has no suffix, whatever version.py says
            return Packages((f"{name}=={public}",), again=True)
        if ".dev" in public:
            index = index_of(f"nightly/{local}")
        elif build and build.index:
            index = build.index
        else:
            index = index_of(local)
        return Packages((f"{name}=={version}",), again=True, indexes=(index,))


def _zluda_steps(situation: Situation, torch: Framework) -> Iterator[Step]:
    if situation.on_windows and torch.backend == "cuda" and situation.vendors[0] == Vendor.AMD:
        from gpumend.zluda.rules import lacks_ptx

        if not lacks_ptx(torch.code):
            text = "Or keep this build and try it on ZLUDA, which runs only a part of CUDA"
            yield Step(text, ("gpumend", "zluda", "install")).doing(Remark())


PART = TorchRules()
