"""What the planner asks of a program, a vendor and a system."""


class ProgramBuilds:
    pass


class SystemPlanning:
    pass


class VendorPlanning:
    pass
