"""The Python API gives plain values, as the first release did."""

import json
import pickle
from dataclasses import asdict

import gpumend
from gpumend.share.file import examples


def test_an_id_behaves_as_its_text():
    report = gpumend.check_snapshot(examples()["gtx1080"])
    cause, text = report.findings[0].id, "framework.no-kernel-image"
    assert {cause} == {text}
    assert f"{cause} {cause!s} {cause!r} {cause:>30}" == f"{text} {text} {text!r} {text:>30}"
    assert json.loads(json.dumps(asdict(report)))["findings"][0]["id"] == text
    assert pickle.loads(pickle.dumps(report)) == report
