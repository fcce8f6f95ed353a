"""What is particular to CuPy in a diagnosis."""

from gpumend.diagnose.program_rules import ProgramRules


class CupyRules(ProgramRules):
    public_packages = r"amd-cupy|cupy-cuda[0-9]+x?|cupy-rocm-[0-9]+-[0-9]+"
    rival_packages = r"(?:amd-)?cupy(?:-(?:cuda|rocm).*)?"
    finds_wheels_since = (14,)


PART = CupyRules()
