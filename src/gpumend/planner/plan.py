"""Turns a request into a plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpumend.knowledge import tables
from gpumend.model.plan import Plan, Stack
from gpumend.model.versions import dotted, release
from gpumend.planner import alternatives, parts, reasons, steps
from gpumend.planner.options import Option, companion_of
from gpumend.planner.request import COMPANIONS, SYSTEMS, Request
from gpumend.planner.solver import combine, field, obstacle, provider
from gpumend.vendors.nvidia import driver_choice


def plan(request: Request) -> Plan:
    blocked = obstacle(request)
    # Where the drivers clash, the builds may too, and that is worth saying.
    judged = not blocked or (request.vendor == "nvidia" and blocked == driver_choice.clash(request))
    fields = [field(wish, request) for wish in request.wishes] if judged else []
    chosen = None if blocked else combine(fields)
    driver = f"driver {request.driver.version}" if request.driver else ""
    python = f"Python {request.python}" if request.python else ""
    outline = Plan(
        feasible=False,
        summary=f"No stack serves {' and '.join(map(str, request.wishes))} here.",
        target=", ".join(
            filter(None, [request.card_names, SYSTEMS[request.system], driver, python])
        ),
        os=request.system,
        python_version=request.python,
        tables_date=tables.date(),
        warnings=request.notes,
    )
    if chosen is None:
        why = reasons.why_none(request, fields) if fields else [blocked or ""]
        return replace(
            outline,
            reasons=(*why, *reasons.on_zluda(request, None)),
            alternatives=alternatives.nearest(request),
        )
    wanted = parts.packages(chosen, request)
    names = [str(option) for option in chosen]
    names += [f"{name} {version}" for option in chosen for name, version in option.companions]
    return replace(
        outline,
        feasible=True,
        summary=", ".join(names),
        reasons=tuple(
            dict.fromkeys(
                (*reasons.why(chosen, fields, request), *reasons.on_zluda(request, chosen))
            )
        ),
        warnings=(*dict.fromkeys(reasons.warnings(chosen, request)), *request.notes),
        stack=_stack(chosen),
        steps=tuple(steps.steps(chosen, request, wanted)),
        alternatives=alternatives.better(request, chosen),
        requirements=wanted.install,
        constraints=wanted.constraints,
        installer_options=wanted.options,
        indexes=wanted.indexes,
        find_links=wanted.find_links,
        from_indexes=wanted.from_indexes,
        from_links=wanted.from_links,
        links=tuple(parts.linked(chosen, request).items()),
        constraint_files=request.constraint_files,
        system_libraries=any(option.build.libraries == "system" for option in chosen),
        conda=steps.conda(chosen, request),
        variables=steps.variables(chosen, request),
        wheel_paths=steps.needs_wheel_paths(chosen, request),
        by_hand=any(option.cost.by_hand for option in chosen),
    )


def _stack(chosen: Sequence[Option]) -> Stack:
    first, window = chosen[0], steps.window(chosen)
    giver = provider(chosen) or first
    is_cuda, as_wheels = first.build.vendor == "nvidia", giver.build.libraries == "wheels"
    cuda = giver.library_cuda if as_wheels and giver.build.toolkit[0] == 11 else giver.build.toolkit
    versions = {option.wish.framework: option.version for option in chosen}
    for torch in (option for option in chosen if option.wish.framework == "torch"):
        known = ((name, companion_of(torch, name)) for name in COMPANIONS)
        versions |= {name: version for name, version in (*known, *torch.companions) if version}
    cudnn = next(filter(None, (option.build.cudnn for option in (giver, *chosen))), None)
    backend = f"cu{cuda[0]}{cuda[1]}" if first.build.libraries == "wheels" else first.build.backend
    return Stack(
        backend=backend,
        cuda=dotted(cuda) if is_cuda else None,
        cudnn=dotted(release(cudnn)[:1]) or None,
        rocm=dotted(first.build.toolkit) if first.build.vendor == "amd" else None,
        hsa_override=first.override and first.override.value,
        hsa_override_status=first.override and first.override.status,
        min_driver=window and driver_choice.written(window.least),
        max_driver_branch=window and window.last,
        python_versions=tuple(
            p for p in first.pythons if all(p in option.pythons for option in chosen)
        ),
        **versions,
    )
