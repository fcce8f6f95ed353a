"""Loads cards fully, checks every result, and watches their sensors."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from gpumend.children import WorkerFailure
from gpumend.diagnose import phrases
from gpumend.knowledge.kernel_messages import recognise
from gpumend.measure import rules as results
from gpumend.measure.devices import CannotRun, Choice, ChosenDevice, Devices
from gpumend.measure.failures import as_finding, explained
from gpumend.measure.numerics.judge import is_square_of
from gpumend.measure.numerics.packing import packed, unpacked
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.dialog import Dialog
from gpumend.model.facts import Facts
from gpumend.model.findings import Finding, Step, Verdict
from gpumend.model.readings import Reading
from gpumend.model.results import Ending, Sample, Stress, Stressed
from gpumend.monitor.sensors import Sensors, host_memory
from gpumend.probes.reader import Reader
from gpumend.systems.linux.kernel_log import read_lines

_MIB, _GIB = 1 << 20, 1 << 30
_WORKING = _GIB  # for the worker's context, its kernels and the matrices
_OUR_KILL = "45"  # the Xid of a process that was ended
_TICK = 0.5
_MOST_SAMPLES = 2000
_FAULTS = ("xid", "off-bus", "ring-timeout", "reset-failed")
# The largest factors whose sums of 4096 products each type holds exactly. In half precision that
# takes a margin of 16 deviations.
_LARGEST = {"fp32": 32, "fp16": 2}


@dataclass(frozen=True)
class StressLoad:
    seconds: float = 120
    memory: int | None = None  # MiB on each device
    temperature: float | None = None


def memory_to_take(seat: ChosenDevice, reading: Reading, available: int) -> int:
    """`available` is the system's own, which an integrated GPU or the processor shares."""
    gpu = seat.gpu
    if gpu is None or gpu.integrated:
        return min(available // 4, 256 * _MIB if gpu is None else 32 * _GIB)
    total = reading.memory_total_bytes or gpu.memory_total or 0
    free = reading.memory_free_bytes
    if free is None:
        free = total - (reading.memory_used_bytes or gpu.memory_used or 0)
    headroom = (
        max(3 * _GIB // 2, total // 5) if reading.has_display else max(_GIB // 2, total // 12)
    )
    return max(0, free - headroom - _WORKING)


class _Burner(threading.Thread):
    """One device's load."""

    def __init__(
        self, seat: ChosenDevice, memory: int, ready: threading.Barrier, done: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self.seat, self._memory, self._ready, self._done = seat, memory, ready, done
        self.state = Stressed(seat.device)
        self.tflops: float | None = None
        self.is_burning = threading.Event()
        self.is_dropped = False
        self.failure: WorkerFailure | None = None

    def _prepare(self) -> None:
        worker, device, random = self.seat.take(), self.seat.device, np.random.default_rng()
        is_quick = not device.is_cpu and (sm_number(device.arch) or 70) >= 70
        dtypes = self.seat.offered(["fp32", *["fp16"] * is_quick])
        # A display's watchdog would end a plain kernel that took seconds.
        size = 512 if device.is_cpu else 1024 if "fp32-only" in worker.offers else 4096
        factors = [
            random.integers(-_LARGEST[d], _LARGEST[d] + 1, (size, size)).astype(np.float64)
            for d in dtypes
        ]
        products = worker.call("start_burn", packed(factors), size=size, dtypes=dtypes)[1]
        pairs = zip(products, factors, strict=True)
        wrong = sum(not is_square_of(unpacked(p).reshape(f.shape), f, random) for p, f in pairs)
        self._ready.wait()  # another card's worker may need room on this one to start
        memory = self._memory
        block = min(max(memory // 64 // _MIB, 16), 512) * _MIB
        count = max(0, memory // block - 4)  # the pattern itself, and the work in between
        blocks = worker.call("fill_memory", [random.bytes(block)], count=count)[0]["blocks"]
        self.state, self._blocks = Stressed(device, len(factors), wrong, blocks * block), blocks

    def _burn(self, last: bool) -> None:
        tally = self.seat.worker.call("burn", seconds=_TICK, last=last)[0]
        counts = ("products", "wrong_products", "blocks", "wrong_blocks")
        self.state = replace(
            self.state, **{key: getattr(self.state, key) + tally[key] for key in counts}
        )
        self.tflops = tally["operations"] / tally["seconds"] / 1e12 if not last else self.tflops

    def run(self) -> None:
        try:
            self._prepare()
            self.is_burning.set()
            while not self._done.is_set():
                self._burn(last=False)
            everything = self.state.blocks + self._blocks
            while self.state.blocks < everything:
                self._burn(last=True)
        except WorkerFailure as failure:
            self.failure = None if self.is_dropped else failure
        except threading.BrokenBarrierError:  # the test is over
            pass
        except Exception as error:  # a load that has ended must not pass for a sound card
            self.failure = WorkerFailure(
                "crashed", f"gpumend failed, which is worth reporting: {error!r}", ""
            )

    def drop(self) -> None:
        """Frees the card at once."""
        self.is_dropped = True
        self._ready.abort()
        self.seat.worker.close(for_good=True)


class _Test:
    def __init__(
        self,
        seats: list[ChosenDevice],
        sensors: Sensors,
        load: StressLoad,
        view: Callable[[float, Sequence[Stressed]], None],
    ) -> None:
        self._sensors, self._load, self._view = sensors, load, view
        self._done = threading.Event()
        self._readings = sensors.read()
        ready = threading.Barrier(len(seats))
        self._burners = [_Burner(seat, self._budget(seat), ready, self._done) for seat in seats]
        self._samples: list[list[Sample]] = [[] for _ in seats]
        self._started: float | None = None
        self.findings: list[Finding] = []
        self.seconds = 0.0

    def reading(self, seat: ChosenDevice) -> Reading:
        return self._readings.get(seat.gpu.slot if seat.gpu else "", Reading())

    def _budget(self, seat: ChosenDevice) -> int:
        """Also holds the frameworks to it whose allocators take twice what they are asked for."""
        memory = memory_to_take(seat, self.reading(seat), host_memory()[1])
        memory = memory if self._load.memory is None else self._load.memory * _MIB
        if total := self.reading(seat).memory_total_bytes:
            share = f"{min(0.95, (memory + _WORKING // 2) / total):.3f}"
            seat.worker.variables = {
                "XLA_PYTHON_CLIENT_MEM_FRACTION": share,
                "GPUMEND_SHARE": share,
            }
        return memory

    def states(self) -> tuple[Stressed, ...]:
        pairs = zip(self._burners, self._samples, strict=True)
        return tuple(replace(burner.state, samples=tuple(samples)) for burner, samples in pairs)

    def _observe(self) -> None:
        had_failed, self._readings = self._sensors.failure, self._sensors.read()
        for burner, samples in zip(self._burners, self._samples, strict=True):
            reading, name = self.reading(burner.seat), burner.seat.device.name
            watched = any(sample.reading.temperature_c is not None for sample in samples[-1:])
            if watched and self._sensors.failure and not had_failed:
                summary = f"The sensors of the {name} stopped answering under load."
                self.findings.append(
                    Finding(
                        Cause.DRIVER_UNRESPONSIVE,
                        "error",
                        summary,
                        (self._sensors.failure,),
                        (Step("Restart the machine"),),
                        "driver",
                    )
                )
            self.findings += [results.new_xid(name, code) for code in reading.xids]
            if why := results.too_hot(reading, self._load.temperature):
                self.findings.append(results.overheated(name, why))
            if len(samples) < _MOST_SAMPLES * self.seconds / self._load.seconds + 1:
                samples.append(Sample(round(self.seconds, 1), burner.tflops, reading))

    def run(self) -> bool:
        """Whether it lasted. It ends at the first fault."""
        for burner in self._burners:
            burner.start()
        try:
            while self.seconds < self._load.seconds:
                time.sleep(min(_TICK, self._load.seconds - self.seconds))
                if self._started is None and all(b.is_burning.is_set() for b in self._burners):
                    self._started = time.monotonic()
                self.seconds = time.monotonic() - self._started if self._started else 0
                self._observe()
                self._view(self.seconds, self.states())
                wrong = any(state.wrong_products or state.wrong_blocks for state in self.states())
                if wrong or self.findings or any(burner.failure for burner in self._burners):
                    return False
            self._done.set()
            for burner in self._burners:
                burner.join()
            self._observe()
            return True
        finally:
            for burner in self._burners:
                burner.drop()

    def conclude(self) -> Iterator[Finding]:
        for burner in self._burners:
            yield from results.of_stress(burner.state)
        yield from self.findings
        for burner in self._burners:
            if burner.failure:
                yield from explained(burner.failure)
                yield as_finding(f"Under load, {burner.seat.device}", burner.failure)


def _in_use(seat: ChosenDevice, reading: Reading, facts: Facts) -> str | None:
    """Read before our own worker started. A desktop's drawing does not count."""
    gpu = seat.gpu
    computing = any(
        d.only_computing for d in facts.nvml.devices if gpu and d.slot in (gpu.slot, None)
    )
    if gpu and (computing or (gpu.vendor == "amd" and gpu.holders)):
        who = phrases.listed(f"{h.program or 'process'} ({h.pid})" for h in gpu.holders)
        return f"The {gpu.name} is in use{f' by {who}' if who else ''}."
    return (
        f"The {seat.device.name} is {reading.load_percent:.0f}% busy."
        if (reading.load_percent or 0) > 30
        else None
    )


def _logged(seats: list[ChosenDevice], before: Counter[str]) -> Iterator[Finding]:
    names = {seat.gpu.slot: seat.gpu.name for seat in seats if seat.gpu}
    lines = Counter(read_lines(Reader())) - before if names else ()
    for event in filter(None, map(recognise, lines)):
        is_fault = event.kind in _FAULTS and event.detail != _OUR_KILL
        if is_fault and (event.slot is None or event.slot in names):
            yield results.logged_fault(names.get(event.slot or "", "GPU"), event.text)


def stress(
    choice: Choice,
    load: StressLoad,
    dialog: Dialog,
    view: Callable[[float, Sequence[Stressed]], None],
) -> Stress:
    with Devices(choice) as devices:
        facts = devices.examined.facts
        try:
            listed = devices.seats(devices.frameworks()[0])
        except CannotRun as refusal:
            return Stress(refusal.verdict, refusal.summary, refusal.findings)
        listed[0].worker.close()
        seats = list(map(devices.own_worker, listed))
        with closing(
            Sensors([seat.gpu for seat in seats if seat.gpu], facts.kernel.kfd)
        ) as sensors:
            test, warnings = _Test(seats, sensors, load, view), []
            for seat in seats:
                if test.reading(seat).temperature_c is None and not seat.device.is_cpu:
                    summary = (
                        f"No temperature sensor of the {seat.device.name} can be read, so heat "
                        "will not stop the test."
                    )
                    dialog.say(summary, "careful")
                    if not dialog.confirm("Load it all the same?"):
                        return Stress("unknown", f"{summary} It was left alone.", ())
                    warnings.append(
                        Finding(
                            Cause.FACT_UNREADABLE,
                            "warning",
                            summary,
                            (sensors.failure or "none is offered",),
                        )
                    )
                if why := _in_use(seat, test.reading(seat), facts):
                    dialog.say(why, "careful")
                    if not dialog.confirm("Load it all the same?"):
                        return Stress("unknown", f"{why} It was left alone.", ())
            log = Counter(read_lines(Reader()))
            try:
                lasted, interrupted = test.run(), False
            except KeyboardInterrupt:
                lasted, interrupted = False, True
    findings = tuple(dict.fromkeys([*test.conclude(), *_logged(seats, log)]))
    states, seconds = test.states(), round(test.seconds, 1)
    ending: Ending = "interrupted" if interrupted else "completed" if lasted else "stopped"
    summary = (
        findings[0].summary
        if findings
        else f"No error in {seconds:.0f} s{', when it was interrupted' * interrupted}."
    )
    verdict: Verdict = "broken" if findings else "ready" if lasted else "unknown"
    return Stress(verdict, summary, (*findings, *warnings), states, seconds, ending)
