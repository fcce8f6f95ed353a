"""The imports without which a module's source cannot be imported."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from gpumend.knowledge.package_contents import holds

# Parsing the whole of a framework takes many seconds, so only these statements are parsed.
_LONG_STRING = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'''', re.DOTALL)
_STATEMENT = re.compile(
    r"\n((?:import|from|try|with|if)\b.*"
    r"(?:\n(?:(?:[ \t)#]|except\b|else\b|elif\b|finally\b).*|(?=\n)))*)"
)


def certain_imports(source: str, package: str, *, with_tries: bool = False) -> Iterator[str]:
    """Yields dotted names. `from a import b` gives a.b too, which may or may not be a module.

    `package` is the one that relative imports start from. `with_tries` adds the imports whose
    failure it catches.
    """
    text = _LONG_STRING.sub('""', source.replace("\r\n", "\n"))
    for statement in _STATEMENT.findall(f"\n{text}"):
        if "import" not in statement:
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                body = ast.parse(statement).body
        except (SyntaxError, ValueError, RecursionError):
            continue  # it is for another Python, and so nothing about it is certain
        yield from _imports(body, package, with_tries)


def _imports(body: list[ast.stmt], package: str, with_tries: bool) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names if alias.name != "*")
        elif isinstance(node, ast.Try) and (with_tries or all(map(_raises, node.handlers))):
            yield from _imports(node.body + node.orelse, package, with_tries)
        elif isinstance(node, ast.With) and "suppress" not in ast.unparse(node.items[0]):
            yield from _imports(node.body, package, with_tries)
        elif isinstance(node, ast.If):
            yield from _imports(_certain_branch(node), package, with_tries)


def _raises(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise)


def _certain_branch(node: ast.If) -> list[ast.stmt]:
    condition = ast.unparse(node.test)
    value = holds(condition.removeprefix("not "))
    if value is None:
        return []
    return node.orelse if value == condition.startswith("not ") else node.body
