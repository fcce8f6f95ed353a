"""Makes a request from the user's words and this machine, and plans it."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from gpumend.diagnose.system_commands import commands_of
from gpumend.knowledge import cards
from gpumend.model.errors import InputError
from gpumend.model.machine import Host
from gpumend.model.names import System
from gpumend.model.plan import Plan
from gpumend.model.product import TIMEOUT
from gpumend.model.versions import dotted, release
from gpumend.planner import newer, wishes
from gpumend.planner.options import matches
from gpumend.planner.plan import plan
from gpumend.planner.request import SYSTEMS, Driver, Request, Wish
from gpumend.planning import requirement_files
from gpumend.probes.python.locate import choose
from gpumend.probes.reader import Reader

MAX_CARDS = 64


@dataclass(frozen=True)
class Query:
    """The arguments of `plan`."""

    requirements: Sequence[str] = ()
    files: Sequence[str] = ()
    gpus: Sequence[str] = ()
    driver: str | None = None
    system: str | None = None
    python_version: str | None = None
    python: str | None = None
    distribution: str | None = None
    default_index_only: bool = False
    offline: bool = False
    timeout: float = TIMEOUT
    waiting: Callable[[str], None] = lambda _: None
    # It is given the variables that stand for literal credentials. No plan holds their values.
    keep_secrets: Callable[[Mapping[str, str]], None] = lambda _: None


def _python_version(query: Query) -> str:
    if query.python_version is not None:
        match = re.fullmatch(
            r"(?:python ?)?([23]\.\d{1,2})(?:\.\d{1,2})?", query.python_version.strip().lower()
        )
        if not match:
            raise InputError(
                f"--python-version must be like 3.12, not {query.python_version[:40]!r}"
            )
        return dotted(release(match[1]))
    interpreter = choose(Reader(), query.python, os.environ)
    return (interpreter and interpreter.version) or dotted(sys.version_info[:2])


def _driver(text: str) -> Driver:
    match = re.fullmatch(r"[rv]?([1-9]\d{2}(?:\.\d{1,3}){0,2})", text.strip().lower())
    if not match:
        hint = "; that looks like CUDA's version" * bool(re.fullmatch(r"1?\d\.\d", text))
        raise InputError(f"--driver must be like 580 or 580.95.05, not {text[:40]!r}{hint}")
    return Driver(match[1], fixed=True)


def _described(query: Query) -> Request:
    if len(query.gpus) > MAX_CARDS:
        raise InputError(f"--gpu may be given {MAX_CARDS} times at most")
    own, system = (
        Host(machine=platform.machine()),
        "windows" if sys.platform == "win32" else "linux",
    )
    if sys.platform == "linux":
        from gpumend.systems.linux.host import read_host

        own = read_host(Reader(), os.environ, 0)
        system = "wsl" if own.wsl else system
    host = Host(
        distribution_ids=own.distribution_ids, distribution_version=own.distribution_version
    )
    if query.system is None:
        host = replace(host, glibc=own.glibc, machine=own.machine)
    named = tuple(dict.fromkeys(map(cards.by_option, query.gpus)))
    # Programs pass over an integrated GPU where there is a card.
    discrete = tuple(card for card in named if not card.integrated or card.vendor == "nvidia")
    return Request((), discrete or named, system, host=host)


def _here(query: Query) -> list[Request]:
    """One for each vendor that has a card here."""
    from gpumend.diagnose.advice.builds import request_for
    from gpumend.diagnose.situation import Situation
    from gpumend.probes.collect import collect

    facts = collect(query.python, query.timeout, query.waiting)
    bare = facts.environment and replace(facts.environment, frameworks=())
    situation = Situation(replace(facts, environment=bare))
    found = [r for vendor in situation.vendors if (r := request_for(situation, vendor)).cards]
    if not found:
        raise InputError("no GPU was found on this machine; describe one, as in --gpu 'RTX 4090'")
    return sorted(found, key=lambda request: ("nvidia", "amd", "intel").index(request.vendor))


def _adjusted(request: Request, query: Query) -> Request:
    if query.system not in (None, *SYSTEMS):
        raise InputError(f"--os must be one of {', '.join(SYSTEMS)}")
    if query.system and query.system != request.system:
        host = Host(distribution_ids=request.host.distribution_ids)
        request = request._replace(system=query.system, driver=None, host=host, described=True)
    if query.distribution:
        name, _, version = (
            query.distribution.lower().replace("-", ":").replace(" ", ":").partition(":")
        )
        if name not in commands_of(System.LINUX).distribution_names() or not re.fullmatch(
            r"[0-9.]{0,8}", version
        ):
            known = ", ".join(commands_of(System.LINUX).distribution_names())
            raise InputError(
                f"--distribution must be one of {known}, with a version if you like (debian:13)"
            )
        host = replace(request.host, distribution_ids=(name,), distribution_version=version)
        request = request._replace(host=host, distribution=query.distribution)
    if query.driver is not None and request.vendor == "nvidia":
        request = request._replace(driver=_driver(query.driver))
    elif query.driver is not None:
        request = request._replace(notes=("--driver is for NVIDIA's driver, and is ignored here.",))
    return request._replace(default_index_only=query.default_index_only)


def _newer(request: Request, wish: Wish, query: Query) -> Request:
    """Adds the newest release that the wish names, from the index."""
    if query.offline or request.vendor != "nvidia" or not newer.is_beyond_tables(wish):
        return request
    from gpumend.planning import index
    from gpumend.probes import installers

    address = installers.default_index(os.environ, None) or index.DEFAULT_INDEX
    found, note = [], f"The package index has no release for {wish}."
    for package in newer.packages(wish.framework):
        try:
            source = index.Index(address)
            wheels = [w for w in source.wheels(package) if matches(wish, w.version)]
            if version := max((wheel.version for wheel in wheels), key=Version, default=None):
                published = source.describe(package, [w for w in wheels if w.version == version])
                builds = newer.infer(wish.framework, published)
                found += [(wish.framework, build, published) for build in builds]
        except index.Unreadable as error:
            note = f"The package index could not be asked about {wish}: {error}."
    notes = request.notes if found else (*request.notes, note)
    return request._replace(newer=(*request.newer, *found), notes=notes)


def requests(query: Query) -> list[Request]:
    listed = requirement_files.RequirementList()
    listed.requirements += [(listed.concealed(line, ""), "") for line in query.requirements]
    for path in query.files:
        requirement_files.read(path, listed)
    query.keep_secrets(listed.secrets)
    if listed.installer_options != tuple(listed.options):
        listed.notes.append(
            "Your --index-url was a maker's, so your next index takes its place, not PyPI."
        )
    for line, place in (*listed.requirements, *listed.constraints):
        wishes.parse(line, place)
    python, found = _python_version(query), []
    lines, limits = (
        [line for line, _ in part] for part in (listed.requirements, listed.constraints)
    )
    if not lines:
        wishes.sort((), (), "linux", python)  # to say so before the machine is read
    for machine in [_described(query)] if query.gpus else _here(query):
        request = _adjusted(machine, query)
        asked = wishes.sort(lines, limits, request.system, python)
        request = request._replace(
            wishes=asked.wishes,
            python=python,
            others=asked.others,
            constraints=asked.constraints,
            constraint_files=tuple(dict.fromkeys(listed.constraint_files)),
            options=listed.installer_options,
            notes=tuple(dict.fromkeys((*request.notes, *listed.notes, *asked.notes))),
        )
        for wish in request.wishes:
            request = _newer(request, wish, query)
        found.append(request)
    return found


def best(found: Sequence[Request]) -> tuple[Request, Plan]:
    """Of a machine's vendors, the first that has a stack."""
    planned = [(request, plan(request)) for request in found]
    request, result = next((pair for pair in planned if pair[1].feasible), planned[0])
    others = [other.card_names for other in found if other is not request]
    notes = [
        f"A build serves one vendor, so this leaves out the {name}; --gpu picks it."
        for name in others
    ]
    return request, replace(result, warnings=(*result.warnings, *notes))
