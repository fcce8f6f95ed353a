"""Whether a repair has helped is decided by what a finding is about, never by its wording."""

from dataclasses import replace

import pytest

from gpumend.diagnose.diagnose import diagnose
from gpumend.diagnose.repairs import has_helped
from gpumend.model.driver import DriverLibrary
from gpumend.model.environment import Damage, DamagedFile, Library, Package
from gpumend.model.names import FoundBy
from tests.diagnose.machines import cuinit, environment, nvidia, torch


def missing(name):
    framework = torch(libraries=(Library(f"lib{name}.so.1"),))
    return nvidia("sm_80", environment=environment(framework))


def damaged(name):
    files = (DamagedFile(f"/e/{name}/__init__.py", "gone", needed=True),)
    damage = Damage("torch", Package(name, "1.0"), files, 1)
    return nvidia("sm_80", environment=replace(environment(torch()), damage=(damage,)))


def stub(name):
    facts = cuinit(nvidia("sm_80"), 34)
    path, found_by = f"/{name}/libcuda.so.1", FoundBy.SEARCH_VARIABLE
    library = DriverLibrary(path, "LD_LIBRARY_PATH", "stub", found_by=found_by)
    return replace(facts, cuda=replace(facts.cuda, library=library))


def worded(report, words):
    findings = (
        replace(
            finding,
            summary=words,
            evidence=(words,),
            steps=tuple(replace(step, text=words) for step in finding.steps),
        )
        for finding in report.findings
    )
    return replace(report, findings=tuple(findings))


@pytest.mark.parametrize("machine", [missing, damaged, stub])
def test_the_same_fault_in_other_words_is_not_mended(machine):
    before = diagnose(machine("one"))
    assert not has_helped(before.findings[0], before, worded(before, "Other words."))


@pytest.mark.parametrize("machine", [missing, damaged, stub])
def test_the_next_fault_in_the_same_words_is_progress(machine):
    before, after = (worded(diagnose(machine(name)), "The same.") for name in ("one", "two"))
    assert before.findings[0].id == after.findings[0].id
    assert has_helped(before.findings[0], before, after)
