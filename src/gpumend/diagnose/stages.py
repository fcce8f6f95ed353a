"""How rules are put in order and run.

The shared rules about the machine, those about software (which ask each program), the system and
each vendor give their rules by stage. The stages run in order, and within one the parts do, in the
order just named. Findings of one severity are shown in the order in which they were made.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from gpumend.model.findings import Finding

if TYPE_CHECKING:
    from gpumend.diagnose.situation import Situation
    from gpumend.model.log import Topic

Rule = Callable[["Situation"], Iterable[Finding]]


class Stage(Enum):
    """What a rule asks. A fault of an early stage is likelier to be the root of the others."""

    DRIVER = auto()  # Does the driver give a program a card, with room on it?
    BUILD = auto()  # Is the installed build one for this vendor and this Python?
    CODE = auto()  # Has it code that this card and this driver can run?
    DEFECTS = auto()  # Is this combination known not to work?
    LIBRARIES = auto()  # Do its libraries and companions load?
    PACKAGES = auto()  # Are its packages and extensions whole?
    SETTINGS = auto()  # Does a variable or a cache get in its way?
    TOOLS = auto()  # Are the tools there that it runs?
    SURROUNDINGS = auto()  # What could not be read, and what may fail later?
    NOTES = auto()  # What is harmless, but worth knowing?


Stages = Mapping[Stage, Sequence[Rule]]


class LogRule(NamedTuple):
    """A rule that `explain` may run, because it concludes only from facts that are present."""

    rule: Rule
    topics: tuple[Topic, ...]  # what it reasons from; the lines about these are quoted
    anywhere: bool = True  # or else it holds only on Linux outside WSL


class RuleSet:
    """The rules of a system or a vendor. They run only where it is present."""

    stages: Stages = MappingProxyType({})

    def log_rules(self, stage: Stage) -> Sequence[LogRule]:
        """Give the rules of that stage that also hold over the facts of a log."""
        return ()
