"""Apple's part in a diagnosis."""

from gpumend.diagnose.machine_rules import VendorRules


class AppleRules(VendorRules):
    other_use = "On Linux an Apple GPU offers Vulkan and OpenCL only; PyTorch needs macOS for it"


PART = AppleRules()
