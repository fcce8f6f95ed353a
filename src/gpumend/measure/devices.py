"""Finds the devices that a workload is to run on, and starts workers on them."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gpumend.children import WorkerFailure
from gpumend.diagnose.diagnose import diagnose
from gpumend.diagnose.situation import VENDOR_OF, Situation, is_minor
from gpumend.measure.failures import brief, explained
from gpumend.measure.rules import is_unsupported
from gpumend.measure.worker import Worker
from gpumend.model.causes import Cause
from gpumend.model.code import sm_number
from gpumend.model.errors import InputError
from gpumend.model.findings import Finding, Step, Verdict
from gpumend.model.machine import Gpu
from gpumend.model.product import TIMEOUT
from gpumend.model.results import BARE, COMPUTING, Device
from gpumend.probes.python.settings import read_settings
from gpumend.probes.reader import Reader
from gpumend.repair.zluda.launch import ZludaRun
from gpumend.target import Examined, Target
from gpumend.zluda.machine import on_zluda
from gpumend.zluda.rules import unguarded


@dataclass(frozen=True)
class Choice:
    """The options that `verify`, `bench` and `stress` share."""

    python: str | None = None
    framework: str | None = None
    devices: Sequence[str] = ()
    timeout: float = 60.0
    progress: Callable[[str], None] = lambda _: None
    zluda: str | None = None  # a runtime, or "" for the default
    tell: Callable[[str], None] = lambda _: None  # takes a note that must stay on the screen


class CannotRun(Exception):
    def __init__(self, verdict: Verdict, findings: Sequence[Finding]) -> None:
        super().__init__(findings[0].summary)
        self.verdict, self.summary, self.findings = verdict, findings[0].summary, tuple(findings)


@dataclass(frozen=True)
class ChosenDevice:
    """A device with its worker, which other seats of the framework may share."""

    worker: Worker
    device: Device
    gpu: Gpu | None

    def lacks(self, operator: str, dtype: str, failure: WorkerFailure) -> bool:
        """Whether a failure only means that this is not offered here."""
        arch = self.device.arch
        return failure.kind == "raised" and is_unsupported(failure.text, operator, dtype, arch)

    def offered(self, dtypes: Sequence[str]) -> list[str]:
        """Where TF32 does not exist, asking for it only runs fp32 again."""
        device = self.device
        has_tf32 = (sm_number(device.arch) or 0) >= 80 or device.arch in ("gfx942", "gfx950")
        unknown = device.arch is None and not device.is_cpu
        allowed = (d for d in dtypes if d != "tf32" or has_tf32 or unknown)
        return [
            dtype for dtype in allowed if dtype == "fp32" or "fp32-only" not in self.worker.offers
        ]

    def take(self) -> Worker:
        self.worker.select(self.device.index)
        return self.worker


def _indexes(texts: Sequence[str]) -> list[int] | None:
    """None for the CPU."""
    words = [word.strip().lower() for text in texts for word in text.split(",")]
    if words and set(words) == {"cpu"}:
        return None
    matches = [re.fullmatch(r"(?:(?:cuda|gpu|xpu):)?([0-9]{1,4})", word) for word in words]
    if not all(matches):
        raise InputError(
            "--device takes the numbers of GPUs, such as 0 or cuda:1, or else cpu alone"
        )
    return list(dict.fromkeys(int(match[1]) for match in matches if match))


class Devices:
    """The machine as examined, and the seats on it. Use it as a context, so that workers end."""

    def __init__(self, choice: Choice) -> None:
        if not 0 < choice.timeout <= 86400:
            raise InputError("--timeout must be more than 0 and at most 86400 seconds")
        self._choice, self._indexes = choice, _indexes(choice.devices)
        self._workers: list[Worker] = []
        named = choice.framework if choice.framework in COMPUTING else None
        self._target = Target(choice.python, TIMEOUT, choice.progress, named)
        self.examined: Examined = self._target.examine()
        facts, self._zluda = self.examined.facts, None
        staged = next((f.zluda.runtime for f in facts.frameworks if f.zluda), None)
        # Without --zluda it is judged as it starts by itself, where no run lends it a guard.
        self._unguarded = list(unguarded(Situation(facts, named))) if choice.zluda is None else []
        if choice.zluda is not None or staged:
            self._zluda = ZludaRun(facts, choice.zluda or staged)
            facts = on_zluda(facts)
            self.examined = Examined(facts, diagnose(facts, named))
        self._situation = Situation(facts, named)

    def __enter__(self) -> Devices:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()

    def notes(self) -> tuple[str, ...]:
        """What a run on ZLUDA leaves out of the torch that it has started."""
        has_torch = any(worker.framework == "torch" for worker in self._workers)
        return tuple(self._zluda.notes()) if self._zluda and has_torch else ()

    def own_worker(self, seat: ChosenDevice) -> ChosenDevice:
        self._workers.append(seat.worker.another())
        return ChosenDevice(self._workers[-1], seat.device, seat.gpu)

    def _from_check(self) -> list[Finding]:
        return [finding for finding in self.examined.report.findings if finding.severity == "error"]

    def frameworks(self) -> list[str]:
        situation, report, on_cpu = self._situation, self.examined.report, self._indexes is None
        if self._zluda and (obstacles := self._zluda.obstacles):
            raise CannotRun(
                "no-gpu" if obstacles[0].id == Cause.GPU_ABSENT else "broken", obstacles
            )
        if self._unguarded and not on_cpu:
            raise CannotRun("broken", self._unguarded)
        if report.verdict == "no-gpu" and not on_cpu:
            absent = report.findings[0]
            step = Step("To run on the processor instead, add --device cpu")
            raise CannotRun(
                "no-gpu", [Finding(absent.id, "error", absent.summary, absent.evidence, (step,))]
            )
        installed = [f.name for f in situation.frameworks if f.name in COMPUTING]
        usable = [
            f.name
            for f in situation.gpu_frameworks
            if f.name in COMPUTING and (f.zluda or not self._zluda)
        ]
        if self._choice.framework:
            names = [self._choice.framework]
        elif installed and not (usable or on_cpu or self._zluda) and self._from_check():
            raise CannotRun("broken", self._from_check())
        else:
            has_cuda = ("nvidia" in situation.vendors or self._zluda) and not on_cpu
            names = (installed[:1] if on_cpu else usable) or ["ptx" if has_cuda else "opencl"]
        if names == ["opencl"] and not importlib.util.find_spec("pyopencl"):
            steps = (
                Step("Install one", ("gpumend", "install", "torch")),
                Step("Or install gpumend with its extra `opencl`"),
            )
            summary = "There is no PyTorch, TensorFlow or JAX here to compute with, nor pyopencl."
            raise CannotRun(
                "unknown",
                [Finding(Cause.FRAMEWORK_ABSENT, "warning", summary, ("nothing was run",), steps)],
            )
        return names

    def _cards(self, framework: str, names: list[str]) -> Iterator[Gpu | None]:
        """A framework numbers them as its runtime does. Where that fails, names must tell."""
        situation = self._situation
        backend = next((f.backend for f in situation.frameworks if f.name == framework), None)
        vendor = "nvidia" if framework == "ptx" else VENDOR_OF.get(backend or "")
        seats = (
            situation.chosen("amd") if self._zluda else situation.visible(vendor) if vendor else []
        )
        visible = [seat.gpu for seat in seats]
        for index, name in enumerate(names):
            gpus = situation.compute_cards
            alike = [g for g in gpus if g.name in name or (g.arch or "?") in name] or gpus
            by_name = alike[0] if len(alike) == 1 else None
            if self._indexes is None:
                yield None
            else:
                yield visible[index] if len(visible) == len(names) else by_name

    def seats(self, framework: str) -> list[ChosenDevice]:
        environment, on_cpu = self.examined.facts.environment, self._indexes is None
        worker = Worker(
            environment.python if environment else "python",
            framework,
            on_cpu,
            self._choice.timeout,
            self._zluda,
        )
        if framework in BARE:  # in gpumend's own Python, which lacks the environment's settings
            settings = read_settings(Reader(), self._target.interpreter, os.environ)
            worker.inherited = settings.variables(os.environ, None)
        self._workers.append(worker)
        if framework == "torch":
            for note in self.notes():
                self._choice.tell(note)
        self._choice.progress(f"starting {framework}")
        try:
            worker.start()
            if not worker.names:
                raise WorkerFailure(
                    "raised", f"it lists no {'processor' if on_cpu else 'GPU'}", worker.output
                )
        except WorkerFailure as failure:
            summary = f"{framework} could not start on the {'CPU' if on_cpu else 'GPU'}."
            own = Finding(
                Cause.NUMERICS_CRASH,
                "error",
                summary,
                (brief(failure),),
                (Step("Look for the cause", ("gpumend", "check", "--verbose")),),
                "computed",
            )
            known = [] if on_cpu else self._from_check()
            raise CannotRun("broken", [*(known or explained(failure)), own]) from failure
        seats = [
            ChosenDevice(
                worker,
                Device(framework, worker.version, index, name, gpu.arch if gpu else None, on_cpu),
                gpu,
            )
            for index, (name, gpu) in enumerate(
                zip(worker.names, self._cards(framework, worker.names), strict=True)
            )
        ]
        if beyond := [index for index in self._indexes or () if index >= len(seats)]:
            raise InputError(
                f"--device: {framework} has no device {beyond[0]}; it counts {len(seats)}, from 0"
            )
        if self._indexes:
            return [seats[index] for index in self._indexes]
        return [seat for seat in seats if not (seat.gpu and is_minor(seat.gpu))] or seats
