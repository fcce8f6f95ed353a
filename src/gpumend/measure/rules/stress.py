"""How much `stress` may ask of a card, and what its results and sensors show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpumend.diagnose import phrases
from gpumend.measure import parts
from gpumend.model.causes import Cause
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding, Step
from gpumend.model.machine import Gpu, KernelEvent
from gpumend.model.readings import Reading
from gpumend.model.results import Stressed

CHECK_COOLING = Step("Undo any overclock or undervolt, and check the card's cooling and power")
_MIB, _GIB = 1 << 20, 1 << 30
_WORKING_MEMORY = _GIB  # for the worker's context, its kernels and the matrices
_FAULTS = ("xid", "off-bus", "ring-timeout", "reset-failed")
_BUSY_PERCENT = 30


def memory_to_take(gpu: Gpu | None, reading: Reading, available: int) -> int:
    """`available` is the system's own memory, which an integrated GPU or the processor shares."""
    if gpu is None:
        return min(available // 4, 256 * _MIB)
    if gpu.integrated:
        return min(available // 4, 32 * _GIB)
    total = reading.memory_total_bytes or gpu.memory_total or 0
    free = reading.memory_free_bytes
    if free is None:
        free = total - (reading.memory_used_bytes or gpu.memory_used or 0)
    if reading.has_display:
        headroom = max(3 * _GIB // 2, total // 5)
    else:
        headroom = max(_GIB // 2, total // 12)
    return max(0, free - headroom - _WORKING_MEMORY)


def memory_share(taken: int, total: int) -> float:
    """Gives the share of the card that a worker needs in order to hold `taken` bytes."""
    return min(0.95, (taken + _WORKING_MEMORY // 2) / total)


def in_use(name: str, gpu: Gpu | None, reading: Reading, facts: Facts) -> str | None:
    """Says what else uses the card. `reading` is from before gpumend's own worker started."""
    if gpu and parts.of_card(gpu).is_in_use(gpu, facts):
        who = phrases.listed(f"{h.program or 'process'} ({h.pid})" for h in gpu.holders)
        return f"The {gpu.name} is in use by {who}." if who else f"The {gpu.name} is in use."
    if (reading.load_percent or 0) > _BUSY_PERCENT:
        return f"The {name} is {reading.load_percent:.0f}% busy."
    return None


def no_temperature(name: str, failure: str | None) -> Finding:
    summary = f"No temperature sensor of the {name} can be read, so heat will not stop the test."
    return Finding(Cause.FACT_UNREADABLE, "warning", summary, (failure or "none is offered",))


def sensors_stopped(name: str, failure: str) -> Finding:
    summary = f"The sensors of the {name} stopped answering under load."
    step = Step("Restart the machine")
    return Finding(Cause.DRIVER_UNRESPONSIVE, "error", summary, (failure,), (step,), "driver")


def too_hot(reading: Reading, limit: float | None) -> str | None:
    """Says how the card is too hot. The default limit is just below where it slows down."""
    slowdown = reading.temperature_limit_c
    own_limits = (slowdown - 3 if slowdown else None, reading.temperature_max_c)
    limit = limit or min(filter(None, own_limits), default=90)
    if reading.temperature_c is not None and reading.temperature_c >= limit:
        return f"it reached {reading.temperature_c:.0f} C, and the limit is {limit:.0f} C"
    hotspot, hotspot_limit = reading.hotspot_c, reading.hotspot_limit_c
    if hotspot and hotspot_limit and hotspot >= hotspot_limit:
        return f"its hot spot reached {hotspot:.0f} C, which is the card's own limit"
    return None


def of_reading(
    name: str, gpu: Gpu | None, reading: Reading, limit: float | None
) -> Iterator[Finding]:
    yield from parts.of_card(gpu).reported_faults(name, reading.xids)
    if why := too_hot(reading, limit):
        summary = f"The {name} got too hot, and the test was stopped."
        step = Step("Clean the card and improve the airflow, or lower its power limit")
        yield Finding(Cause.GPU_OVERHEATING, "error", summary, (why,), (step,), "computed")


def of_kernel_log(events: Iterable[KernelEvent], gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """`events` are those that were logged while `gpus` were under load."""
    names: dict[str | None, str] = {None: "GPU"}
    names.update((gpu.slot, gpu.name) for gpu in gpus)
    for event in events:
        if event.kind not in _FAULTS or event.slot not in names:
            continue
        if any(parts.of_card(gpu).is_from_ending_a_process(event) for gpu in gpus):
            continue
        summary = f"The kernel logged a fault of the {names[event.slot]} under load."
        evidence = (f"kernel log: {event.text}",)
        yield Finding(Cause.GPU_FAULT, "error", summary, evidence, (CHECK_COOLING,), "driver")


def of_results(stressed: Stressed) -> Iterator[Finding]:
    counts = (
        (stressed.wrong_products, stressed.products, "matrix products were wrong"),
        (stressed.wrong_blocks, stressed.blocks, "blocks of memory had lost their pattern"),
    )
    evidence = tuple(f"{wrong:,} of {total:,} {what}" for wrong, total, what in counts if wrong)
    if evidence:
        yield Finding(
            Cause.NUMERICS_WRONG_RESULT,
            "error",
            f"{stressed.device} computes wrong numbers under load.",
            evidence,
            (CHECK_COOLING, Step("See whether it is wrong at rest too", ("gpumend", "verify"))),
            "computed",
            framework=stressed.device.framework,
        )
