"""What the rules ask of a vendor and of a system."""

from gpumend import registry
from gpumend.diagnose.stages import LogRule, RuleSet, Stage


class SystemRules(RuleSet):
    pass


class VendorRules(RuleSet):
    pass


def vendors_log_rules(stage: Stage) -> list[LogRule]:
    """Give every vendor's rules for a log, which may name a driver and no card."""
    parts = (registry.vendor(vendor).rules for vendor in registry.VENDORS)
    return [rule for part in parts if part for rule in part.log_rules(stage)]
