"""What the probes ask of a program, a vendor and a system."""


class ProgramProbe:
    pass


class SystemProbe:
    pass


class VendorProbe:
    pass
