"""What `monitor` asks of a vendor."""


class VendorSensors:
    pass
