"""What the rules ask of a vendor and of a system."""


class SystemCommands:
    pass


class SystemRules:
    pass


class VendorRules:
    pass
