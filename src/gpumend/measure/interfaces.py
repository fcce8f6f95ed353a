"""What measuring asks of a program and of a vendor."""


class ProgramMeasuring:
    pass


class VendorMeasuring:
    pass
