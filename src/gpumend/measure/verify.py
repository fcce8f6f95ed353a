"""Runs each operator on each device, and judges the numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpumend.children import WorkerFailure
from gpumend.measure import rules as results
from gpumend.measure.devices import CannotRun, Choice, ChosenDevice, Devices
from gpumend.measure.failures import as_finding, brief, explained
from gpumend.measure.numerics import cases, training
from gpumend.measure.numerics.judge import Judgement, judge, judge_copy, judge_random, worst
from gpumend.measure.numerics.packing import packed, unpacked
from gpumend.measure.numerics.references import Array
from gpumend.model.findings import Finding
from gpumend.model.results import Direction, Outcome, Trial, Verification, Verified

Judged = dict[Direction, Judgement]
_DRAWS = 1 << 17
_COPIED = 4 << 20
_MOST_HANGS = 3  # by then the card itself is stuck


class Examination:
    """Of one device."""

    def __init__(self, seat: ChosenDevice, seed: int, progress: Callable[[str], None]) -> None:
        self._seat, self._worker, self._progress = seat, seat.take(), progress
        self._random = np.random.default_rng(seed)
        self.failures: list[WorkerFailure] = []

    def _evaluate(self, name: str, dtype: str, case: cases.Case) -> list[Judgement]:
        upstream = [] if case.upstream is None else [case.upstream]
        shapes = [array.shape for array in case.inputs]
        blobs = self._worker.call(
            "evaluate", packed([*case.inputs, *upstream]), operator=name, dtype=dtype, shapes=shapes
        )[1]
        pairs = zip(map(unpacked, blobs), case.expected, strict=False)
        return [
            judge(result, expected, dtype, is_exact=case.is_exact) for result, expected in pairs
        ]

    def _operator(self, name: str, dtype: str) -> Judged:
        forward, backward = [], []
        for case in cases.cases(
            name, dtype, self._random, backward="backward" in self._worker.offers
        ):
            try:
                output, *gradients = self._evaluate(name, dtype, case)
            except WorkerFailure as failure:
                if case.upstream is None or failure.kind == "hung":
                    raise
                gradients = [self._failed(name, dtype, failure)]
                output = self._evaluate(name, dtype, case._replace(upstream=None))[0]
            forward.append(output)
            backward += gradients
        found: dict[Direction, list[Judgement]] = {"forward": forward, "backward": backward}
        return {direction: worst(part) for direction, part in found.items() if part}

    def _copy(self, to: int | None) -> Judged:
        sent = self._random.bytes(_COPIED)
        return {"forward": judge_copy(self._worker.call("transfer", [sent], to=to)[1][0], sent)}

    def _draws(self) -> Judged:
        drawn = {
            kind: self._worker.call("random", kind=kind, count=_DRAWS)[1]
            for kind in ("uniform", "normal")
        }
        return {
            "forward": worst(
                [judge_random(kind, *map(unpacked, both)) for kind, both in drawn.items()]
            )
        }

    def _training(self, task: training.Task) -> Judged:
        start = task.start(self._random)
        shapes = [array.shape for array in start]
        self._worker.call(
            "start_training", packed(start), model=task.model, shapes=shapes, rate=task.rate
        )

        def train(batch: list[Array], steps: int) -> list[Array]:
            blobs = self._worker.call(
                "train", packed(batch), shapes=[a.shape for a in batch], steps=steps
            )[1]
            return [
                unpacked(blob).reshape(shape) for blob, shape in zip(blobs, shapes, strict=True)
            ]

        return {"backward": training.judge_training(task, start, train, self._random)}

    def _failed(self, name: str, dtype: str, failure: WorkerFailure) -> Judgement:
        if self._seat.lacks(name, dtype, failure):
            return Judgement("unsupported", detail=brief(failure))
        self._worker.close()  # after an error on the card, every later call would repeat it
        self.failures.append(failure)
        outcome: Outcome = "hung" if failure.kind == "hung" else "crashed"
        return Judgement(outcome, detail=brief(failure))

    def _programme(self, peers: Sequence[int]) -> Iterator[tuple[str, str, Callable[[], Judged]]]:
        offers = self._worker.offers
        yield "transfer", "fp32", partial(self._copy, None)
        for kind in cases.OPERATORS:
            for name in (name for name in offers if name == kind or name.startswith(f"{kind}-")):
                for dtype in self._seat.offered(cases.operator(name).dtypes):
                    yield name, dtype, partial(self._operator, name, dtype)
        if "random" in offers:
            yield "random", "fp32", self._draws
        for name, task in training.TASKS.items() if "training" in offers else ():
            yield name, "fp32", partial(self._training, task)
        for peer in peers:
            yield "peer-copy", "fp32", partial(self._copy, peer)

    def trials(self, peers: Sequence[int] = (), only: Sequence[str] = ()) -> Iterator[Trial]:
        hung: list[str] = []
        copied_to = iter(peers)
        judged: Judged
        for name, dtype, run in self._programme(peers):
            if only and not name.startswith(tuple(only)):
                continue
            self._progress(f"{self._seat.device}: {name}, {dtype}")
            try:
                is_stuck = name in hung or len(hung) >= _MOST_HANGS
                judged = (
                    {"forward": Judgement("skipped", detail="after a hang")} if is_stuck else run()
                )
            except WorkerFailure as failure:
                judged = {"forward": self._failed(name, dtype, failure)}
                hung += [name] * (failure.kind == "hung")
            peer = next(copied_to) if name == "peer-copy" else None
            for direction, judgement in judged.items():
                yield replace(Trial(name, dtype, direction, *judgement), peer=peer)


def _verify_seats(
    seats: list[ChosenDevice], seed: int, only: Sequence[str], choice: Choice
) -> Iterator[tuple[Verified, list[Finding]]]:
    for seat in seats:
        examination = Examination(seat, seed, choice.progress)
        peers = [other.device.index for other in seats if other is not seat]
        verified = Verified(seat.device, tuple(examination.trials(peers, only)))
        findings = list(results.of_trials(verified))
        # Where nothing at all runs, the set-up is at fault, and its message may say how.
        if (
            examination.failures
            and not any(t.outcome == "right" for t in verified.trials if t.operator == "matmul")
            and not only
        ):
            findings = [*explained(examination.failures[0]), *findings]
        yield verified, findings


def verify(choice: Choice, seed: int = 0, only: Sequence[str] = ()) -> Verification:
    done: list[Verified] = []
    findings: list[Finding] = []
    with Devices(choice) as devices:
        try:
            frameworks = devices.frameworks()
        except CannotRun as refusal:
            return Verification(refusal.verdict, refusal.summary, refusal.findings, seed=seed)
        for framework in frameworks:
            try:
                seats = devices.seats(framework)
                for verified, found in _verify_seats(seats, seed, only, choice):
                    done.append(verified)
                    findings += found
                seats[0].worker.close()
            except CannotRun as refusal:
                findings += refusal.findings
            except WorkerFailure as failure:
                findings += [
                    *explained(failure),
                    as_finding(f"Opening a device in {framework}", failure),
                ]
    ordered = results.ordered(dict.fromkeys(findings))
    verdict = results.verdict(ordered)
    outcomes = [trial.outcome for verified in done for trial in verified.trials]
    if verdict == "ready" and "right" not in outcomes:
        return Verification(
            "unknown", "No operator could be shown to be right.", ordered, tuple(done), seed
        )
    right, unclear = outcomes.count("right"), outcomes.count("inconclusive")
    doubt = f", and {unclear} inconclusive" if unclear else ""
    where = "CPU" if all(verified.device.is_cpu for verified in done) else "GPU"
    noun, verb = ("result", "is") if right == 1 else ("results", "are")
    summary = f"{right} {noun} computed on the {where} {verb} right{doubt}; none is wrong."
    return Verification(
        verdict,
        summary if verdict == "ready" else ordered[0].summary,
        ordered,
        tuple(done),
        seed,
        notes=devices.notes(),
    )
