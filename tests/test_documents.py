import json
import runpy
from datetime import date

import pytest

from gpumend.knowledge.causes import causes
from gpumend.model.causes import Cause
from tests.conftest import ROOT


def test_generated_documents_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["documents"]().items():
        assert (ROOT / name).read_text() == text, "run python -m scripts.generate_docs"


def test_every_cause_is_in_the_catalogue():
    assert list(causes()) == list(Cause)


SOURCE = ROOT / "src/gpumend"
TABLES = sorted(path for path in SOURCE.rglob("*.json") if path.parent.name != "examples")


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.relative_to(SOURCE).as_posix())
def test_every_table_has_its_source_and_date(path):
    for section in json.loads(path.read_text()).values():
        assert section["source"]
        assert section["rows"]
        assert date.fromisoformat(section["date"]).year >= 2026
