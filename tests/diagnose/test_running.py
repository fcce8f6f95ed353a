"""A rule that raises costs that rule alone, and is reported."""

import pytest

from gpumend.diagnose import software_rules
from gpumend.diagnose.diagnose import diagnose, diagnose_software
from gpumend.diagnose.repairs import has_helped
from gpumend.diagnose.running import FAILED_RULE, FAILURE
from gpumend.diagnose.stages import Stage
from gpumend.knowledge.cards import by_name
from gpumend.model.errors import ChangeError
from gpumend.vendors.nvidia import rules
from tests.conftest import assert_no_crash
from tests.diagnose.machines import cuinit, environment, nvidia, torch, variables

HEALTHY = nvidia("sm_86", environment=environment(torch()))


def raises(*_):
    raise KeyError("a secret")


@pytest.fixture(autouse=True)
def _rules_may_not_raise():
    """Here they may, so this takes the place of the fixture that all other tests get."""


@pytest.fixture
def _faulty_rule(monkeypatch):
    monkeypatch.setitem(software_rules.STAGES, Stage.BUILD, (raises,))


@pytest.mark.usefixtures("_faulty_rule")
def test_a_healthy_machine_is_no_longer_called_ready():
    report = diagnose(HEALTHY)
    (finding,), (gap,) = report.findings, report.gaps
    assert (report.verdict, finding.id, gap.topic) == ("unknown", "fact.unreadable", FAILED_RULE)
    assert finding.evidence[0].startswith("KeyError in gpumend.diagnose.")
    assert "secret" not in repr(report)
    with pytest.raises(AssertionError, match=FAILURE):
        assert_no_crash(finding.summary)


@pytest.mark.usefixtures("_faulty_rule")
def test_an_install_is_not_passed_unchecked():
    with pytest.raises(ChangeError, match=FAILURE):
        diagnose_software(HEALTHY, [by_name("RTX 3060")])


@pytest.mark.usefixtures("_faulty_rule")
def test_the_later_stages_still_run():
    report = diagnose(nvidia("sm_120", environment=environment(torch())))
    assert [f.id for f in report.findings] == ["framework.no-kernel-image", "fact.unreadable"]
    assert report.verdict == "broken"


def test_the_later_links_of_a_driver_still_run(monkeypatch):
    monkeypatch.setattr(rules, "_ON_LINUX", (raises, *rules._ON_LINUX))
    report = diagnose(cuinit(nvidia("sm_86", variables=variables(CUDA_VISIBLE_DEVICES="")), 100))
    assert [f.id for f in report.findings] == ["gpu.hidden", "fact.unreadable"]


@pytest.mark.parametrize("method", ["visible", "driver_rules", "describe_driver"])
def test_a_fault_in_what_the_rules_share_is_reported_too(monkeypatch, method):
    monkeypatch.setattr(rules.PART, method, raises)
    report = diagnose(HEALTHY)
    assert report.verdict == "unknown"
    assert report.summary.startswith(FAILURE)


def test_a_fault_whose_rule_now_raises_is_not_called_repaired(monkeypatch):
    facts = nvidia("sm_86", environment=environment(torch(backend="cpu")))
    before = diagnose(facts)
    assert has_helped(before.findings[0], before, diagnose(HEALTHY))
    monkeypatch.setitem(software_rules.STAGES, Stage.BUILD, (raises,))
    assert not has_helped(before.findings[0], before, diagnose(facts))
