"""A record behaves as a frozen dataclass does."""

import copy
import dataclasses
import pickle

import pytest

from gpumend import Finding, Step
from gpumend.model import codec
from gpumend.model.actions import Await
from gpumend.model.causes import Cause


def test_it_is_a_frozen_value():
    step = Step("Do it", root=True)
    assert step == Step("Do it", (), True) != Step("Do it")
    assert {step, copy.deepcopy(step), pickle.loads(pickle.dumps(step))} == {step}
    assert dataclasses.replace(step, text="Other") == Step("Other", root=True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.root = False
    with pytest.raises(dataclasses.FrozenInstanceError):
        del step.root


@pytest.mark.parametrize(
    ("values", "named"),
    [((), {}), (("a",), {"text": "b"}), (("a",), {"other": 1}), (("a",) * 9, {})],
    ids=["too few", "twice", "unknown", "too many"],
)
def test_wrong_arguments_are_refused(values, named):
    with pytest.raises(TypeError, match="Step takes each of these once"):
        Step(*values, **named)


def test_an_internal_field_is_no_part_of_the_value_or_the_json():
    step = Step("Restart").doing(Await())
    assert step == Step("Restart")
    assert list(codec.encode(step)) == ["text", "command", "root", "stdin"]


def test_an_id_from_a_later_release_is_kept():
    finding = codec.decode(Finding, {"id": "gpu.later", "severity": "error", "summary": ""})
    assert (finding.id, finding.id.is_known, Cause.GPU_HIDDEN.is_known) == (
        "gpu.later",
        False,
        True,
    )
    assert codec.encode(finding)["id"] == f"{finding.id}" == "gpu.later"
