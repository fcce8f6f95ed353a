"""Which GPU a PCI id or a typed name stands for.

The table is written by scripts/refresh_cards.py. It is searched as text, because parsing all of
it would cost more than the few look-ups that a run makes.
"""

from __future__ import annotations

import os.path
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from gpumend.model.errors import InputError
from gpumend.model.record import record

_PATH = os.path.join(os.path.dirname(__file__), "data", "cards.tsv")
_VENDORS = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
_BRANDS = {
    "nvidia": "nvidia",
    "geforce": "nvidia",
    "tesla": "nvidia",
    "amd": "amd",
    "ati": "amd",
    "radeon": "amd",
    "instinct": "amd",
    "intel": "intel",
    "apple": "apple",
}
_FILLER = ("graphics", "gpu", "series", "generation", "edition", "with", "design", "corporation")
_SERIES = ("gtx", "gts", "gt", "rtx", "rx", "hd", "arc", "r5", "r7", "r9")
_VARIANTS = ("ti", "super", "xtx", "xt", "gre", "laptop", "quadro", "pro", "ada")
# How a board is built, which never decides its architecture. The table does not always say.
_BOARD = r"\d+gb|(?:hbm|gddr|ddr|sxm)(?:\d[ex]?(?!\d))?|pcie|oem|lhr"
_LONGEST_TEXT = 200


@record
class Card:
    """A GPU model. `name` has no vendor prefix; `arch` is None and `chip` empty when unknown."""

    vendor: str
    name: str
    arch: str | None
    chip: str
    integrated: bool


class UnknownCard(ValueError):
    """A name fits no card, or cards of different architectures."""


def by_pci_id(vendor_id: int, device_id: int, revision: int | None = None) -> Card | None:
    """Look up a PCI function. AMD sells several products under one id: `revision` tells which."""
    key = f"{vendor_id:04x}:{device_id:04x}"
    line = None if revision is None else _rest_of_line(f"{key}:{revision:02x}\t")
    line = line or _rest_of_line(f"{key}\t")
    return next(_cards_in(f"{key}\t{line}")) if line else None


def by_name(text: str) -> Card:
    """Look up a card, chip or architecture as people type it: "1080ti", "RX 6800 XT", "sm_86"."""
    if len(text) > _LONGEST_TEXT:
        raise UnknownCard(f"{text[:40]!r}... is too long for the name of a card")
    bare = _by_arch(text)
    if bare:
        return bare
    # lspci puts the product in brackets, after the chip.
    products = re.findall(r"\[(?!AMD/ATI\]|\w{4}(?::\w{4})?\])([^\[\]]+)\]", text)
    query = _Name.parse(products[-1] if products else text)
    matches = _matches(query) or _matches(query.without_board()) or _chip_matches(query)
    if not matches:
        raise UnknownCard(f"unknown card {text!r}; {_advice(query)}")
    choices = {(card.vendor, card.arch): card for card in reversed(matches)}
    if len(choices) > 1:
        listed = sorted(map(_describe, choices.values()))
        raise UnknownCard(
            f"{text!r} could be {', '.join(listed[:-1])} or {listed[-1]}; "
            "give the full name, or just the architecture in brackets"
        )
    best = matches[0]
    chips = {card.chip for card in matches if card.name == best.name}
    chip = best.chip if len(chips) == 1 else ""
    return replace(best, name=_as_asked(best.name, query), chip=chip)


def by_option(text: str) -> Card:
    """Look up the card that a --gpu option names."""
    try:
        return by_name(text)
    except UnknownCard as error:
        raise InputError(f"--gpu: {error}") from error


@cache
def _table() -> str:
    with open(_PATH, encoding="utf-8") as file:
        return file.read()


def _rest_of_line(start: str) -> str | None:
    table = _table()
    at = table.find(f"\n{start}")
    return None if at < 0 else table[at + 1 + len(start) : table.index("\n", at + 1)]


def _cards_in(line: str) -> Iterator[Card]:
    key, arch, chip, kind, *names = line.split("\t")
    for name in names:
        yield Card(
            vendor=_VENDORS[key[:4]],
            name=name,
            arch=None if arch == "-" else arch,
            chip="" if chip == "-" else chip,
            integrated=kind == "integrated",
        )


def _cards(mentioning: str = "") -> Iterator[Card]:
    """Yield every card under its main name, then under its other names."""
    lines = [line for line in _table().splitlines() if mentioning in line and line[0] != "#"]
    rows = [_cards_in(line) for line in lines]
    yield from map(next, rows)
    for others in rows:
        yield from others


def _by_arch(text: str) -> Card | None:
    """Any well-formed sm_ or gfx name passes, so that one newer than the table can be used."""
    text = "".join(text.lower().split())
    if match := re.fullmatch(r"(?:sm|compute)[_-]?([1-9]\d?)\.?(\d)[af]?", text, re.ASCII):
        vendor, arch = "nvidia", f"sm_{match[1]}{match[2]}"
    elif match := re.fullmatch(r"(gfx(?:[6-9]|1\d)\d[\da-f])(?::\w+[+-])*", text, re.ASCII):
        vendor, arch = "amd", match[1]
    elif match := re.fullmatch(r"(\d\d?)\.(\d)", text, re.ASCII):
        vendor, arch = "nvidia", f"sm_{match[1]}{match[2]}"
        if f"\t{arch}\t" not in _table():
            return None  # More likely a CUDA version, such as 12.6.
    else:
        return None
    kinds = {card.integrated for card in _cards(f"\t{arch}\t")}
    return Card(vendor, arch, arch, "", integrated=kinds == {True})


@cache
def _word_pattern() -> re.Pattern[str]:
    """Split "rtx4070tisuper" and "RTX 4070 Ti SUPER" alike."""
    words = (*_BRANDS, *_FILLER, *_SERIES, *_VARIANTS, "titan", "vega")
    known = "|".join(sorted(words, key=len, reverse=True))
    # A word that ends in a digit may not split a number: the R9700 is not an R9.
    return re.compile(rf"(?:{_BOARD})|(?:{known})(?!(?<=\d)\d)|\d+|[a-z]+")


@record
class _Name:
    vendors: frozenset[str]
    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> _Name:
        text = re.sub(r"\((?:tm|r)\)", " ", text.lower())
        text = re.sub(r"(?:(?:laptop|mobile|notebook|max-? ?q)(?:\W|gpu|with)*)+", " laptop ", text)
        text = re.sub(r"(?<=\d) gb\b", "gb", text)
        text = re.sub(r"(r[579])([23]\d\d)", r"\1 \2", text)
        words = _word_pattern().findall(text)
        return cls(
            frozenset(_BRANDS[word] for word in words if word in _BRANDS),
            tuple(word for word in words if word not in _BRANDS and word not in _FILLER),
        )

    @property
    def model(self) -> tuple[str, str]:
        """The first number, and the letter before it: an A100 is neither an H100 nor an A1000."""
        for before, word in zip(("", *self.words), self.words, strict=False):
            if word.isdigit():
                return before if len(before) == 1 else "", word
        return "", ""

    def without_board(self) -> _Name:
        return replace(self, words=tuple(w for w in self.words if not re.fullmatch(_BOARD, w)))

    def allows(self, card: Card) -> bool:
        return self.vendors <= {card.vendor}


def _matches(query: _Name) -> list[Card]:
    """List the cards that fit best, the plainest first."""
    # Counted, because an M2000M has one M more than an M2000.
    asked = Counter(query.words)
    if set(asked) <= {*_SERIES, *_VARIANTS}:
        return []
    exact, but_for_series, partial = [], [], []
    for card in (*_apple_cards(query), *_cards(query.model[1])):
        name = _Name.parse(card.name)
        offered = Counter(name.words)
        if not (query.allows(card) and name.model == query.model and asked <= offered):
            continue
        unasked = set(offered - asked)
        if not unasked:
            exact.append(card)
        elif unasked <= set(_SERIES):
            but_for_series.append(card)
        elif "/" not in card.name:  # The products in such a name are also listed one by one.
            partial.append(card)
    return _plainest_first(exact or but_for_series or partial)


def _apple_cards(query: _Name) -> list[Card]:
    """Apple's GPUs have no PCI id, and are called after their processor."""
    match = re.fullmatch(r"m ([1-9])( pro| max| ultra)?", " ".join(query.words))
    if not match:
        return []
    name = f"M{match[1]}{match[2] or ''}".title()
    return [Card("apple", name, None, name, integrated=True)]


def _chip_matches(query: _Name) -> list[Card]:
    chips = {card.chip: card for card in _cards(query.model[1]) if card.chip and query.allows(card)}
    return [
        replace(card, name=chip)
        for chip, card in chips.items()
        if "".join(_Name.parse(chip).words) == "".join(query.words)
    ]


def _plainest_first(cards: Iterable[Card]) -> list[Card]:
    def length(card: Card) -> tuple[int, int]:
        name = _Name.parse(card.name)
        return len(name.without_board().words), len(name.words)

    return sorted(cards, key=length)


def _as_asked(name: str, query: _Name) -> str:
    """Do not answer "V100" with a memory size or a socket that the owner may not have."""
    short = re.split(rf"[ -](?:{_BOARD})\b", name, maxsplit=1, flags=re.IGNORECASE)[0]
    return short if set(query.words) <= set(_Name.parse(short).words) else name


def _describe(card: Card) -> str:
    detail = card.arch or card.chip
    return f"{card.name} ({card.vendor if detail in ('', card.name) else detail})"


def _advice(query: _Name) -> str:
    import difflib

    names = {
        "".join(_Name.parse(name).words): name
        for name in sorted({card.name for card in _cards() if query.allows(card)}, reverse=True)
        if "/" not in name
    }
    near = difflib.get_close_matches("".join(query.words), names, n=3, cutoff=0.7)
    if query.words and near:
        return f"did you mean {' or '.join(names[key] for key in near)}?"
    return "give a name such as 'RTX 4090' or 'RX 6800 XT', or an architecture (sm_86, gfx1030)"
