"""A plan as the pyproject.toml of a uv project."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from gpumend.model.credentials import PLACEHOLDER
from gpumend.model.plan import Plan
from gpumend.planner.interfaces import system_planning
from gpumend.planner.pins import pin
from gpumend.quoting import safe
from gpumend.render.install_commands import paired

_LISTS = {"--find-links": "find-links", "--trusted-host": "allow-insecure-host"}
_BINARIES = {"--no-binary": "no-binary", "--only-binary": "no-build"}


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _array(values: Iterable[str]) -> str:
    return "[" + "".join(f"\n    {_text(value)}," for value in values) + "\n]"


def lines(plan: Plan) -> Iterator[str]:
    options = list(paired(plan.installer_options))
    makers = {} if ("--no-index", "") in options else _makers(plan)
    # A source binds only a direct dependency, so what the build needs from its maker is made one.
    listed = {pin(line).name for line in plan.requirements}
    needed = [line for line in makers if pin(line).name not in listed]
    yield from ("[project]", 'name = "gpu-stack"', 'version = "0"')
    yield f'requires-python = "=={plan.python_version}.*"'
    yield f"dependencies = {_array([*plan.requirements, *needed])}"
    markers = system_planning(plan.os).markers
    system, machine = markers["sys_platform"], markers["platform_machine"]
    yield from ("", "[tool.uv]")
    yield f"""environments = ["sys_platform == '{system}' and platform_machine == '{machine}'"]"""
    if plan.constraints:
        yield f"constraint-dependencies = {_array(plan.constraints)}"
    yield from _settings(options)
    names = {url: f"maker-{n}" for n, url in enumerate(dict.fromkeys(makers.values()), 1)}
    if makers:
        yield from ("", "[tool.uv.sources]")
    for line, url in makers.items():
        yield f'{pin(line).name} = {{ index = "{names[url]}" }}'
    for url, name in names.items():
        yield from ("", "[[tool.uv.index]]", f'name = "{name}"', f"url = {_text(url)}")
        yield "explicit = true"
        if url in plan.find_links:
            yield 'format = "flat"'
    own = [pair for pair in options if pair[0] in ("--extra-index-url", "--index-url")]
    for number, (flag, url) in enumerate(own, 1):
        yield from _own_index(f"own-{number}", url, is_default=flag == "--index-url")


def _makers(plan: Plan) -> dict[str, str]:
    """Gives the maker's address for each requirement that is to come from one."""
    found = {line: url for url in plan.indexes for line in plan.from_indexes}
    return found | dict(plan.links)


def _settings(options: list[tuple[str, str]]) -> Iterator[str]:
    for wanted, key in _LISTS.items():
        if values := [value for flag, value in options if flag == wanted]:
            if any(map(PLACEHOLDER.search, values)):
                yield f"# uv fills in no variable here. Pass these to it as {wanted} instead."
            yield f"{key} = {_array(values)}"
    for wanted, key in _BINARIES.items():
        names = [name for flag, value in options if flag == wanted for name in value.split(",")]
        if ":all:" in names:
            yield f"{key} = true"
        elif names := [name for name in names if name != ":none:"]:
            yield f"{key}-package = {_array(names)}"
    if ("--no-index", "") in options:
        yield "no-index = true"
    if ("--pre", "") in options:
        yield 'prerelease = "allow"'


def _own_index(name: str, url: str, *, is_default: bool) -> Iterator[str]:
    """uv fills in no variable in an index's address, and has variables of its own for a login."""
    bare = re.sub(r"(?<=://)[^/]*@", "", url, count=1)
    yield ""
    if PLACEHOLDER.search(url):
        variable = "UV_DEFAULT_INDEX" if is_default else "UV_INDEX"
        yield f"# Before you run uv, add this to {variable}, with its variables filled in:"
        yield f"#   {name}={safe(url)}"
    yield from ("[[tool.uv.index]]", f'name = "{name}"')
    if PLACEHOLDER.search(bare):
        # uv would pass over an address that is not found, and take a public namesake.
        bare = f"https://set-{name}-as-above.invalid"
    yield f"url = {_text(bare)}"
    if bare != url:
        yield 'authenticate = "always"'  # without a login it stops, and does not go on to PyPI
    if is_default:
        yield "default = true"
