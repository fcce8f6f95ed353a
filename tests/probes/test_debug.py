"""`--debug` shows what is read, on standard error alone."""

import json
import sys

import pytest

from tests.conftest import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux machine")


def check(folder, *options):
    command = sys.executable, "-m", "gpumend", "check", "--json", "--python", str(folder)
    return run(*command, *options, check=False)


def test_it_shows_reads_and_stages_and_changes_no_result(tmp_path):
    folder = tmp_path / "an\x1b[31menvironment"
    folder.mkdir()
    (folder / "pyvenv.cfg").touch()
    quiet, shown = check(folder), check(folder, "--debug")
    assert (quiet.stderr, quiet.returncode) == ("", shown.returncode)
    assert json.loads(quiet.stdout)["verdict"] == json.loads(shown.stdout)["verdict"]
    assert f"read {tmp_path}/an\\x1b[31menvironment/pyvenv.cfg" in shown.stderr
    assert "stage done: the environment (" in shown.stderr
    assert all(line.startswith("debug ") for line in shown.stderr.splitlines())
