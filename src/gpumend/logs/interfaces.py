"""What `explain` asks of a program, a vendor or a system."""


class Messages:
    pass
