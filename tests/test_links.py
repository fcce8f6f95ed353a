"""Every relative link in the project's Markdown leads to a file, and to a heading in that file."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.conftest import ROOT, write_tree

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
ADDRESS_ATTRIBUTES = {"link_open": "href", "image": "src"}


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Gives the anchors that GitHub makes of a page's headings."""
    tokens = parse(page)
    seen = Counter()
    for index, token in enumerate(tokens):
        if token.type != "heading_open":
            continue
        title = "".join(child.content for child in tokens[index + 1].children)
        anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def addresses(page):
    for token in parse(page):
        for child in token.children or ():
            if child.type in ADDRESS_ATTRIBUTES:
                yield child.attrs[ADDRESS_ATTRIBUTES[child.type]]


def resolves(page, address):
    parts = urlsplit(address)
    if parts.scheme or parts.netloc:
        return True
    target = page.parent / unquote(parts.path) if parts.path else page
    if not target.exists():
        return False
    if parts.fragment and target.suffix == ".md":
        return unquote(parts.fragment) in anchors(target)
    return True


def broken_links(page):
    return [address for address in addresses(page) if not resolves(page, address)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = """\
# Top

[a](#top) [b](other.md#run---zluda) [c](other.md#run---zluda-1) `[code](ignored.md)`

| [d](gone.md) | ![e](gone.svg) | [f](#bottom) | [g](other.md#comment) |
| --- | --- | --- | --- |
"""
    other = "## `run` --zluda\n\n## run --zluda\n\n```sh\n# comment\n```\n"
    write_tree(tmp_path, {"page.md": page, "other.md": other})
    expected = ["gone.md", "gone.svg", "#bottom", "other.md#comment"]
    assert broken_links(tmp_path / "page.md") == expected
