"""What a log says, and what is concluded from it."""

from __future__ import annotations

from typing import Literal, NamedTuple

from gpumend.model.causes import Cause
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding, Step
from gpumend.model.names import Name, System, Vendor
from gpumend.model.record import record

# A message's weight says how much it tells. These are the steps of that scale.
HARMLESS, HINT, RESULT, AMBIGUOUS, ROOT_CAUSE = 1, 2, 3, 5, 9


class Circumstance(Name):
    """Something that a log shows about its machine or its run, and that changes what it means."""

    # Words of the log show these.
    ZLUDA = "zluda"
    CONTAINER = "container"
    SECURE_BOOT = "secure-boot"
    ABOUT_GPU = "gpu"  # the log has something to do with GPUs
    DRIVER_ANSWERS = "answers"
    GPU_RAN = "ran"
    OTHER_BACKEND = "other-backend"  # such as Vulkan or DirectML
    FINISHED = "finished"  # the program came to its end, whether or not it worked
    # These follow from the log's facts.
    GPU_BUILD = "gpu-build"
    MASKED = "masked"  # a variable hides every card
    RETIRED = "retired"  # no current software supports any of the cards
    INTEGRATED = "integrated"  # the program may have chosen an integrated GPU by mistake
    OVERRIDDEN = "overridden"  # a variable makes a card report another architecture
    OVERRIDABLE = "overridable"  # such a variable is not set, and could help


# The vendor of the cards and the system are contexts too.
Context = Circumstance | Vendor | System


class Topic(Name):
    """What a mention is about. A rule's finding quotes the mentions of the rule's topics."""

    CARD = "card"
    DRIVER = "driver"
    BUILD = "build"
    VARIABLE = "variable"
    KERNEL = "kernel"
    COMPILER = "compiler"
    LIBRARY = "library"


class Kind(Name):
    """The kinds of mention that shared code reads. A folder may add kinds that only it reads."""

    CARD = "card"  # a name
    PCI_ID = "pci id"  # a vendor's and a device's number
    ARCHITECTURE = "architecture"
    PACKAGE = "package"  # a name and a version
    VARIABLE = "variable"  # a name and a value
    KERNEL = "kernel"  # a release
    MISSING_LIBRARY = "missing library"  # a soname
    LIBRARY_FILE = "library file"  # a path and its last part


class Quote(NamedTuple):
    line: int
    text: str
    place: int = 0  # tells apart matches on one line, which may be a whole log

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


class Meaning(NamedTuple):
    """What a message points to."""

    causes: tuple[Cause, ...]  # likeliest first
    weight: int  # from HARMLESS to ROOT_CAUSE
    note: str = ""
    when: tuple[tuple[Context, tuple[Cause, ...]], ...] = ()  # other causes, in a given context
    needs: Context | None = None  # a context without which it is about something else
    overrules: bool = False  # it takes back the alarm of the sentence that it is in


class Symptom(NamedTuple):
    meaning: Meaning
    quote: Quote


class Mention(NamedTuple):
    """A value that a line gives, such as a card's name or a driver's version."""

    kind: str
    topic: Topic
    parts: tuple[str, ...]
    value: str  # the parts put together
    quote: Quote


class Log(NamedTuple):
    facts: Facts
    mentions: tuple[Mention, ...]
    symptoms: tuple[Symptom, ...]
    contexts: dict[Context, int]  # those that its words show, each with a line that shows it


@record
class LogFact:
    """Something that the log shows about its machine."""

    kind: str
    value: str
    line: int


@record
class Explanation:
    """Unless `settled`, the errors among the findings are alternatives, likeliest first."""

    verdict: Literal["broken", "harmless", "unknown"]
    summary: str
    settled: bool
    findings: tuple[Finding, ...]
    decide_with: Step | None
    facts: tuple[LogFact, ...]
    tables_date: str
