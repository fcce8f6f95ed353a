"""Measures each device, and sets the figures against its peak."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from gpumend.children import WorkerFailure
from gpumend.measure import rules as results
from gpumend.measure import timing, tune
from gpumend.measure.devices import CannotRun, Choice, ChosenDevice, Devices
from gpumend.measure.failures import as_finding, brief, explained
from gpumend.measure.numerics.statistics import median_interval
from gpumend.model.causes import Cause
from gpumend.model.findings import Finding
from gpumend.model.results import BARE, KINDS, Benchmark, Figure, Measured
from gpumend.monitor.sensors import Sensors

_LONGEST = 4.0  # seconds for one round; a job that would take more is left out


@dataclass(frozen=True)
class Scope:
    kinds: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    sizes: tuple[int, ...] = ()
    seconds: float = 0.6  # for each figure
    tune: bool = False


class Measurer:
    def __init__(self, seat: ChosenDevice, sensors: Sensors, scope: Scope, choice: Choice) -> None:
        self._seat, self._sensors, self._scope, self._choice = seat, sensors, scope, choice
        self._worker = seat.take()
        self.findings: list[Finding] = []

    def measure(self, job: timing.TimedJob) -> Figure:
        seat, figure = self._seat, Figure(job.name, job.dtype, job.size, job.unit)
        self._choice.progress(f"{seat.device}: {job.name}, {job.dtype}, {job.size}")
        try:
            timer = timing.Timer(self._worker, job)
            with self._sensors.watching(seat.gpu.slot if seat.gpu else None) as readings:
                samples = timer.samples(self._scope.seconds)
        except WorkerFailure as failure:
            if seat.lacks(job.name, job.dtype, failure):
                return replace(figure, note="not supported")
            self._worker.close()
            if results.is_out_of_memory(failure.text):
                return replace(figure, note="out of memory")
            self.findings += [
                *explained(failure),
                as_finding(f"{job.name} in {job.dtype}, with {seat.device},", failure),
            ]
            return replace(figure, note=brief(failure))
        median, low, high = median_interval(samples)
        figure = replace(figure, median=median, low=low, high=high, samples=len(samples))
        figure = replace(figure, peak=results.peak(figure, seat.gpu, readings))
        note = results.why_low(figure, seat.gpu, readings)
        if seat.device.framework in BARE and job.unit == "TFLOPS" and figure.peak:
            note = note or "a plain kernel, far slower than a library's"
        return replace(figure, note=note)

    def figures(self) -> Iterator[Figure]:
        scope = self._scope
        rates: dict[str, float] = {}
        for job in timing.jobs(self._seat, scope.sizes):
            if job.kind not in (scope.kinds or KINDS) or job.dtype not in (
                scope.dtypes or [job.dtype]
            ):
                continue
            rate = rates.get(job.dtype)
            operations, is_named = job.operations, scope.sizes and job.kind == "matmul"
            if rate and operations / rate > _LONGEST and not is_named:
                yield Figure(
                    job.name,
                    job.dtype,
                    job.size,
                    job.unit,
                    note=f"left out: one would take {operations / rate:.0f} s",
                )
                continue
            figure = self.measure(job)
            if job.unit == "TFLOPS" and figure.median:
                rates[job.dtype] = figure.median
            yield figure
            if sum(finding.id == Cause.NUMERICS_HANG for finding in self.findings) > 1:
                return


def bench(choice: Choice, scope: Scope) -> Benchmark:
    done, findings = [], []
    with Devices(choice) as devices:
        try:
            seats = devices.seats(devices.frameworks()[0])
            gpus = [seat.gpu for seat in seats if seat.gpu]
            with closing(Sensors(gpus, devices.examined.facts.kernel.kfd)) as sensors:
                for seat in seats:
                    measurer = Measurer(seat, sensors, scope, choice)
                    done.append(
                        tune.tune(seat, measurer.measure, scope.dtypes)
                        if scope.tune
                        else Measured(seat.device, tuple(measurer.figures()))
                    )
                    findings += measurer.findings
        except CannotRun as refusal:
            return Benchmark(refusal.verdict, refusal.summary, refusal.findings)
        except WorkerFailure as failure:
            findings += [*explained(failure), as_finding("Opening the device", failure)]
    if findings:
        return Benchmark("broken", findings[0].summary, tuple(dict.fromkeys(findings)), tuple(done))
    if not any(figure.median for measured in done for figure in measured.figures):
        return Benchmark(
            "unknown", "Nothing that was asked for could be measured here.", (), tuple(done)
        )
    return Benchmark("ready", "Each figure is a median, with its 95% interval.", (), tuple(done))
