"""The nearest requests that work. Each one is solved before it is offered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from gpumend.model import requirements
from gpumend.model.plan import Alternative
from gpumend.model.versions import dotted, release
from gpumend.planner import steps
from gpumend.planner.options import Option, candidates
from gpumend.planner.request import SYSTEMS, Driver, Request, Wish
from gpumend.planner.solver import field, solve
from gpumend.vendors.nvidia import driver_choice

_MOST = 4


def _offer(how: str, request: Request, original: Request, chosen: Sequence[Option]) -> Alternative:
    words = []
    for option in chosen:
        words.append(f"{option.wish.framework}=={option.version}")
        words += [name for name, _ in option.companions]
    words += request.others if len(request.others) <= _MOST else ()
    described = request.described or request.cards != original.cards
    if described:
        words += [word for card in request.cards for word in ("--gpu", card.name)]
    if request.driver and (request.driver.fixed or (described and not request.described)):
        words += ["--driver", request.driver.version]
    if described or request.system != original.system:
        words += ["--os", request.system]
    if request.python and (described or request.python != original.python):
        words += ["--python-version", request.python]
    words += ["--distribution", request.distribution] if request.distribution else ()
    words += ["--default-index-only"] * request.default_index_only
    how += f"{'; ' * bool(how)}add your other packages" * (len(request.others) > _MOST)
    stack = " and ".join(map(str, chosen))
    override = next((option.override for option in chosen if option.override), None)
    stack += f", under the {override.status} override {override.value}" if override else ""
    return Alternative(f"{stack}{f', {how}' if how else ''}", tuple(words))


def _with_wish(request: Request, old: Wish, new: Wish) -> Request:
    return request._replace(wishes=tuple(new if wish == old else wish for wish in request.wishes))


def _unpinned(request: Request) -> Request:
    return request._replace(wishes=tuple(wish.unpinned() for wish in request.wishes))


def _with_a_python(request: Request) -> tuple[str, Request] | None:
    """The same request for the Python nearest to its own that serves it."""
    free = request._replace(python=None)
    chosen = solve(free)
    shared = set.intersection(*(set(option.pythons) for option in chosen)) if chosen else set()
    own = release(request.python) or (99, 0)
    if not shared:
        return None
    python = min(shared, key=lambda p: [abs(a - b) for a, b in zip(release(p), own, strict=True)])
    return f"with Python {python}" * (python != request.python), request._replace(python=python)


def _relaxed(request: Request) -> Iterator[tuple[str, Request]]:
    """One thing changed at a time, the smallest change first."""
    if request.default_index_only:
        yield "from its makers' index", request._replace(default_index_only=False)
    if other := _with_a_python(request):
        yield other
    for wish in request.wishes:
        named = next((bound.release for bound in requirements.bounds(wish.specifier)), ())
        asked = max((release(o.version) for o in candidates(wish, request)), default=named)
        if asked and wish.specifier:
            for specifier in (f"<={dotted(asked)}", f">{dotted(asked)}"):
                yield "", _with_wish(request, wish, wish.unpinned(asked, specifier))
        else:
            yield "", _with_wish(request, wish, wish.unpinned())
    if request.driver:
        free = request._replace(driver=None)
        if wanted := steps.window(solve(free) or ()):
            branch = str(driver_choice.choose(wanted, None)[0])
            yield (
                f"with driver {branch}",
                request._replace(driver=Driver(branch, None, True)),
            )
    for system in {"windows": ("wsl", "linux"), "wsl": ("linux",)}.get(request.system, ()):
        yield f"under {SYSTEMS[system]}", request._replace(system=system)
    for card in dict.fromkeys(request.cards) if len(set(request.cards)) > 1 else ():
        yield f"for the {card.name} alone", request._replace(cards=(card,))
    for wish in request.wishes if len(request.wishes) > 1 else ():
        yield "in an environment of its own", request._replace(wishes=(wish,))


def _loosened(request: Request) -> Iterator[tuple[str, Request]]:
    """With no pins, and then one more thing changed."""
    free = _unpinned(request)._replace(others=(), constraints=())
    yield from filter(None, [_with_a_python(free)])
    yield from _relaxed(free)


def _as_torch(request: Request) -> Iterator[tuple[str, Request]]:
    return _loosened(request._replace(wishes=(Wish("torch"),)))


def nearest(request: Request) -> tuple[Alternative, ...]:
    found: dict[str, Alternative] = {}
    for changes in (_relaxed, _loosened, _as_torch):
        for how, changed in changes(request) if not found else ():
            if len(found) < _MOST and (chosen := solve(changed)):
                offer = _offer(how, changed, request, chosen)
                found.setdefault(offer.text, offer)
    return tuple(found.values())


def better(request: Request, chosen: Sequence[Option]) -> tuple[Alternative, ...]:
    """What a change of driver, or giving up an old pin, would bring."""
    changes = []
    if request.driver and (newer := solve(request._replace(driver=None))):
        wanted = steps.window(newer)
        if wanted and not wanted.admits(request.driver):
            branch = str(driver_choice.choose(wanted, None)[0])
            driver = Driver(branch, None, True)
            changes.append((f"with driver {branch}", request._replace(driver=driver)))
    if any(o.override or o.cost.by_hand or o.build.libraries != "own" for o in chosen):
        changes += filter(None, [_with_a_python(_unpinned(request))])
    for option in chosen:
        if option.build.is_rumoured and not option.wish.specifier:
            known = (o for o in field(option.wish, request).options if not o.build.is_rumoured)
            for other in islice(known, 1):
                wish = option.wish.unpinned(specifier=f"=={other.version}")
                changes.append(
                    ("which is known to be published", _with_wish(request, option.wish, wish))
                )
    offers = []
    for how, changed in changes:
        stack = solve(changed)
        if stack and [o.version for o in stack] != [o.version for o in chosen]:
            offers.append(_offer(how, changed, request, stack))
    return tuple(offers)
