"""Reads cards from their vendors' and the system's sources, of which any may hang."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gpumend import registry
from gpumend.model.machine import Gpu, KfdNode
from gpumend.model.names import System
from gpumend.model.readings import Reading
from gpumend.monitor.interfaces import (
    CardStatus,
    SensorAnswer,
    SensorSource,
    SystemSensors,
    VendorSensors,
    Watched,
)

_DEADLINE, _WATCHED_EVERY = 10.0, 0.25  # seconds


def system_sensors() -> SystemSensors:
    """Gives the part of the system that gpumend runs on. Linux's serves WSL too."""
    name = System.WINDOWS if os.name == "nt" else System.LINUX
    return registry.system(name).sensors or SystemSensors()


class _Background:
    """Reads a source in a thread. While one reading is stuck, none is begun or waited for."""

    def __init__(self, source: SensorSource) -> None:
        self.source = source
        self._thread: threading.Thread | None = None
        self._answer: SensorAnswer | None = None
        self._is_late = False

    def begin(self) -> None:
        self._is_late = bool(self._thread and self._thread.is_alive())
        if not self._is_late:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def _run(self) -> None:
        self._answer = self.source.read()

    def end(self, started: float, seconds: float) -> SensorAnswer:
        if self._thread and not self._is_late:
            self._thread.join(max(0, started + seconds - time.monotonic()))
        answer, self._answer = self._answer, None
        return answer or self.source.unanswered(seconds)


def _merged(first: CardStatus, later: CardStatus) -> CardStatus:
    """The first source to tell of a card decides its state. A later one adds what it has read."""
    values = {name: value for name, value in vars(later.reading).items() if value}
    reading = replace(first.reading, **values)
    return first._replace(reading=reading, processes=first.processes + later.processes)


class Sources:
    """Every source of some cards, read side by side."""

    def __init__(self, watched: Watched) -> None:
        vendors = {
            name: registry.vendor(name).sensors or VendorSensors()
            for name in registry.VENDORS
            if watched.is_onlooker or any(gpu.vendor == name for gpu in watched.gpus)
        }
        libraries = filter(None, (part.library(watched) for part in vendors.values()))
        by_slot = {gpu.slot: vendors[gpu.vendor] for gpu in watched.gpus}
        sources = (*libraries, *system_sensors().sources(watched, by_slot))
        self._threads = [_Background(source) for source in sources]
        self._gpus = watched.gpus

    def read(self, seconds: float) -> SensorAnswer:
        """Gives every watched card in its place, and after them any that a driver has added."""
        started = time.monotonic()
        for thread in self._threads:
            thread.begin()
        answers = [thread.end(started, seconds) for thread in self._threads]
        told: dict[str, CardStatus] = {}
        for answer in answers:
            for card in answer.cards:
                slot = card.gpu.slot
                told[slot] = _merged(told[slot], card) if slot in told else card
        untold = {gpu.slot: CardStatus(gpu, "no-driver") for gpu in self._gpus}
        return SensorAnswer(
            list({**untold, **told}.values()),
            next((answer.driver for answer in answers if answer.driver), None),
            next((answer.failure for answer in answers if answer.failure), None),
        )

    def close(self) -> None:
        for thread in self._threads:
            thread.source.close()


class Sensors:
    """The readings of the cards that `bench` or `stress` puts under load."""

    def __init__(self, gpus: Sequence[Gpu], kfd: Sequence[KfdNode] = ()) -> None:
        self._sources = Sources(Watched(gpus, kfd))
        self.failure: str | None = None  # why readings have stopped coming

    def read(self) -> dict[str, Reading]:
        """Gives each card's reading by its slot."""
        answer = self._sources.read(_DEADLINE)
        self.failure = self.failure or answer.failure
        return {card.gpu.slot: card.reading for card in answer.cards}

    @contextmanager
    def watching(self, slot: str | None) -> Iterator[list[Reading]]:
        """Gathers one card's readings while the block runs."""
        readings: list[Reading] = []
        done = threading.Event()

        def watch() -> None:
            while slot and not done.wait(_WATCHED_EVERY):
                readings.append(self.read()[slot])

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield readings
        finally:
            done.set()
            thread.join()

    def close(self) -> None:
        self._sources.close()
