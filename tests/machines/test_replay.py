"""Every staged machine, replayed from its recorded facts. It needs neither root nor wheels."""

import click
import pytest

from gpumend.diagnose.diagnose import diagnose
from gpumend.diagnose.running import FAILED_RULE
from gpumend.render.report import render_report
from gpumend.share.privacy import Identity, anonymise
from tests.rig import recordings
from tests.rig.cases import load_cases

CASES = load_cases()


def test_every_machine_is_recorded():
    assert list(recordings.documents()) == list(CASES), "run python -m tests.rig.recordings NAME"


@pytest.mark.parametrize("name", CASES)
def test_the_diagnosis_is_the_labelled_and_recorded_one(name):
    case, facts = CASES[name], recordings.facts(name)
    framework = recordings.option(case, "--framework")
    report = diagnose(facts, framework)
    assert FAILED_RULE not in [gap.topic for gap in report.gaps], report.gaps
    ids = [finding.id for finding in report.findings]
    assert ("ready" if report.verdict == "ready" else ids[0]) == case["expect"]
    assert set(case.get("also", [])) <= set(ids)
    assert recordings.describe(report) == recordings.diagnoses()[name]

    text = " ".join(click.unstyle(render_report(report, 100, verbose=True)).split())
    assert all(cause in text for cause in ids)
    shared = diagnose(anonymise(facts, Identity("user", "/home/user", "host")), framework)
    assert (shared.verdict, [finding.id for finding in shared.findings]) == (report.verdict, ids)
