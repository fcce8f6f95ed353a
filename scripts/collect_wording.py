"""Writes share/wording.txt: the terms and messages that gpumend puts in facts and results.

Run `python -m scripts.collect_wording` after changing one. Until then, a snapshot has aliases in
the place of the new words.
"""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from gpumend.knowledge.causes import causes
from gpumend.knowledge.tables import rows
from gpumend.share.vocabulary import words_of

SOURCE = Path(__file__).parents[1] / "src/gpumend"
TARGET = SOURCE / "share/wording.txt"
_VARIABLE = re.compile(r"_?[A-Z0-9]+_[A-Z0-9_]+|[A-Z]*PATH")
_WRITERS = (
    *("probes/**/*.py", "binaries/*.py", "settings/*.py", "children.py", "measure/**/*.py"),
    *("workloads/*.py", "model/results.py", "model/facts.py", "registry.py", "zluda/copies.py"),
    *("programs/**/*.py", "vendors/**/*.py", "systems/**/*.py"),
)


def _literals(path: Path) -> Iterator[str]:
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if id(node) in docstrings:
            continue
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _filled(words: set[str]) -> list[str]:
    return textwrap.wrap(" ".join(sorted(words)), 100, break_on_hyphens=False)


def wording() -> str:
    texts = [text for glob in _WRITERS for path in SOURCE.glob(glob) for text in _literals(path)]
    terms = {text for text in texts if re.fullmatch(r"-*[A-Za-z][\w./-]{0,60}", text, re.ASCII)}
    advice = (text for path in SOURCE.glob("diagnose/**/*.py") for text in _literals(path))
    variables = {text for text in (*texts, *advice) if _VARIABLE.fullmatch(text)}
    terms |= {*map(str, causes()), *(row["kind"] for row in rows("kernel_messages", "messages"))}
    sentences = (words_of(text) for text in texts if " " in text)
    messages = {" ".join(words) for words in sentences if len(words) > 1}
    lines = [
        "# Written by `python -m scripts.collect_wording`. Do not edit.",
        *("[terms]", *_filled(terms)),
        *("[variables]", *_filled(variables)),
        *("[own messages]", *sorted(messages)),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.write_text(wording(), encoding="utf-8")
