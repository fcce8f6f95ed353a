"""What the rules ask of a program."""


class ProgramRules:
    pass
