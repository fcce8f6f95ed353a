"""The examples can be recorded again."""

import json

from scripts.record_examples import EXAMPLES, record
from tests.conftest import need_stage, wheels


def test_an_example_shows_a_users_environment_and_no_alias():
    need_stage()
    wheels("torch-rocm")
    text = record(*EXAMPLES["rx6700xt"])
    assert json.loads(text)["facts"]["environment"]["prefix"] == "/home/user/.venv"
    assert "anon1" not in text
