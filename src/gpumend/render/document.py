"""A document of a few kinds of block, as Markdown or as one HTML page. All its text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from gpumend.quoting import safe
from gpumend.render.plots import Plot, svg


class Heading(NamedTuple):
    text: str
    tone: str = ""  # ok, warning or broken


class Text(NamedTuple):
    text: str


class Items(NamedTuple):
    items: Sequence[str]


class Code(NamedTuple):
    text: str


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = Heading | Text | Items | Code | Table | Plot
END = "end of the gpumend report"
# No Markdown dialect makes anything of such a word: no emphasis, link, mention, emoji or formula.
_PLAIN = re.compile(r"""(?!.*(?:://|www\.|:\w+:|(?<![^\W_])_|_(?![^\W_])))[\w.,;:()'"%+/=?-]*""")
_TONES = dict.fromkeys(("ok", "right", "ready"), "ok")
_TONES |= dict.fromkeys(("broken", "wrong", "crashed", "hung"), "broken")
_TONES |= dict.fromkeys(("warning", "unknown", "inconclusive"), "warning")
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --soft: #8881; --ok: #1a8f4c; --warning: #b7791f; --broken: #d64040; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; }
table { border-collapse: collapse; width: 100%; margin: .75rem 0; font-variant-numeric: tabular-nums; overflow-wrap: break-word; }
th, td { text-align: left; padding: .3rem .75rem .3rem 0; border-bottom: 1px solid var(--line); vertical-align: top; }
th { font-size: .85rem; opacity: .7; }
pre { background: var(--soft); padding: .6rem .8rem; border-radius: 6px; white-space: pre-wrap; }
.ok { color: var(--ok); } .warning { color: var(--warning); } .broken { color: var(--broken); font-weight: 600; }
svg { width: 28rem; max-width: 100%; font-size: 11px; fill: currentColor; }
"""


def _inline(text: str, *, in_table: bool = False) -> str:
    def word(part: str) -> str:
        if _PLAIN.fullmatch(part):
            return part
        ticks = "`" * (1 + max(map(len, re.findall("`+", part)), default=0))
        pad = " " if "`" in part else ""
        return ticks + pad + (re.sub(r"\\*\|", r"\\|", part) if in_table else part) + pad + ticks

    line = " ".join(map(word, safe(text).split()))
    return re.sub(r"^([0-9]*)([-+=.)])(?=[ =-]|$)", r"\1\\\2", line)  # or it would begin a list


def _markdown(block: Block, level: int) -> Iterator[str]:
    if isinstance(block, Heading):
        yield f"{'#' * level} {_inline(block.text)}"
    elif isinstance(block, Text):
        yield _inline(block.text)
    elif isinstance(block, Items):
        yield from (f"- {_inline(item)}" for item in block.items)
    elif isinstance(block, Code):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", block.text)), default=0))
        yield from (fence, safe(block.text), fence)
    elif isinstance(block, Table):
        rows = [[_inline(cell, in_table=True) for cell in row] for row in (block.head, *block.rows)]
        rows.insert(1, ["---"] * len(block.head))
        yield from (f"| {' | '.join(row)} |" for row in rows)


def markdown(blocks: Sequence[Block], data: str) -> str:
    """`data` is one line of JSON, with no backtick or angle bracket."""
    parts = ["\n".join(_markdown(block, 3 if number else 2)) for number, block in enumerate(blocks)]
    folded = f"<details><summary>The snapshot, for gpumend to read back</summary>\n\n```json\n{data}\n```"
    return "\n\n".join([*filter(None, parts), folded, f"</details><!-- {END} -->"]) + "\n"


def _tag(name: str, text: str, tone: str = "") -> str:
    attribute = f" class={tone}" if tone else ""
    return f"<{name}{attribute}>{escape(safe(text))}</{name}>"


def _html(block: Block, level: int) -> str:
    if isinstance(block, Heading):
        return _tag(f"h{level}", block.text, block.tone)
    if isinstance(block, Text | Code):
        return _tag("p" if isinstance(block, Text) else "pre", block.text)
    if isinstance(block, Items):
        return f"<ul>{''.join(_tag('li', item) for item in block.items)}</ul>"
    if isinstance(block, Plot):
        return svg(block)
    rows = ["".join(_tag("th", cell) for cell in block.head)]
    rows += ["".join(_tag("td", cell, _TONES.get(cell, "")) for cell in row) for row in block.rows]
    return "<table>" + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def html(blocks: Sequence[Block], data: str) -> str:
    """It loads nothing, and its policy lets no script run."""
    body = "\n".join(_html(block, 2 if number else 1) for number, block in enumerate(blocks))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>gpumend report</title>\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f'<style>{_STYLE}</style>\n{body}\n<script type="application/json">\n{data}\n</script>\n'
        f"</html><!-- {END} -->\n"
    )
