"""Groups like nodes, and finds the odd ones. It keeps one node's facts for each group, no more."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from gpumend.diagnose.diagnose import diagnose
from gpumend.model.differences import Fleet, Group, Silent
from gpumend.model.facts import Facts
from gpumend.model.results import Verification
from gpumend.share.differences import Traits, changes, comparable_traits

_COMPARED = 8  # the largest groups, which an odd one may be a copy of
_DESCRIBING = ("cards", "libcuda", "torch", "tensorflow", "jax")


class _Like(NamedTuple):
    group: Group  # without its nodes
    traits: Traits
    nodes: list[str]


class Census:
    def __init__(self) -> None:
        self._groups: dict[object, _Like] = {}
        self.silent: list[Silent] = []

    def add(self, node: str, facts: Facts, verified: Verification | None = None) -> None:
        report, own = diagnose(facts), comparable_traits(facts)
        computed = verified.findings if verified and report.verdict == "ready" else ()
        findings = tuple(
            f for f in (*computed, *report.findings) if f.severity != "info" and not f.follows_from
        )
        verdict = verified.verdict if verified and report.verdict == "ready" else report.verdict
        key = (frozenset(own.values()), verdict, tuple(finding.id for finding in findings))
        if key not in self._groups:
            parts = [
                own[what].value
                if what == "cards"
                else f"{what.replace('libcuda', 'driver')} {own[what].value}"
                for what in _DESCRIBING
                if what in own
            ]
            description = ", ".join(parts) if facts.gpus else "no GPU"
            group = Group(
                (), verdict, description, findings, verified.summary if verified else None
            )
            self._groups[key] = _Like(group, own, [])
        self._groups[key].nodes.append(node)

    def fleet(self) -> Fleet:
        alike = sorted(
            self._groups.values(),
            key=lambda like: (-len(like.nodes), like.group.verdict != "ready", min(like.nodes)),
        )
        groups = tuple(
            _placed(like, alike[: min(place, _COMPARED)]) for place, like in enumerate(alike)
        )
        counts = {
            "ready": sum(len(g.nodes) for g in groups if g.verdict == "ready"),
            "broken": sum(len(g.nodes) for g in groups if g.verdict == "broken"),
            "not fully read": sum(len(g.nodes) for g in groups if g.verdict == "unknown"),
            "without a GPU": sum(len(g.nodes) for g in groups if g.verdict == "no-gpu"),
            "silent": len(self.silent),
        }
        total, odd = sum(counts.values()), sum(len(g.nodes) for g in groups if g.odd)
        told = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        return Fleet(
            "broken"
            if counts["broken"]
            else "unknown"
            if counts["not fully read"] or self.silent
            else "ready",
            f"{total:,} node{'s' * (total != 1)}: {told}."
            + f" {odd:,} unlike the rest." * bool(odd),
            groups,
            tuple(sorted(self.silent, key=lambda silent: silent.node)),
        )


def _placed(like: _Like, larger: list[_Like]) -> Group:
    """A cluster has several kinds of node. One is odd beside a near copy of twice its numbers."""
    group = replace(like.group, nodes=tuple(sorted(like.nodes)))
    own = set(like.traits.values())
    nearest = min(larger, key=lambda other: len(own ^ set(other.traits.values())), default=None)
    if nearest is None:
        return group
    found = changes(nearest.traits, like.traits, group.findings)
    is_odd = 2 * len(like.nodes) <= len(nearest.nodes)
    return replace(group, odd=is_odd, unlike=min(nearest.nodes), changes=found)
