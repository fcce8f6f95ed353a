"""A folder that may not be read is never called empty. tests/machines/unread.toml has more."""

import pytest

from tests.rig.staging import script

MACHINE = {"gpus": ["rtx4090"], "driver": "580.95.05", "env": "torch-cu130"}
THEIRS = "mkdir -p /srv/theirs/env/bin; close /srv/theirs"
CLOSED = "/srv/theirs: Permission denied"


@pytest.mark.parametrize(
    ("setup", "command", "text"),
    [
        ("close $SITE", "gpumend check", "site-packages: Permission denied"),
        ("close $SITE", "gpumend check --framework torch", "site-packages: Permission denied"),
        (THEIRS, "gpumend check --framework torch --python /srv/theirs/env/bin/python", CLOSED),
        (THEIRS, "gpumend check --python /srv/theirs", CLOSED),
        (THEIRS, "gpumend fix --dry-run --python /srv/theirs", CLOSED),
        (
            f"{THEIRS}; ln -s /srv/theirs/env mine",
            "gpumend check --python mine",
            "mine: Permission",
        ),
        ("mkdir .venv; close .venv", "env -u VIRTUAL_ENV /tmp/gpumend", ".venv: Permission denied"),
    ],
)
def test_it_is_unknown(setup, command, text):
    said = script({**MACHINE, "setup": setup}, f'ends 1 "{text}" {command}')
    assert "fact.unreadable" in said
    assert "not installed" not in said
    assert "none installed" not in said


def test_a_closed_toolkit_is_not_called_missing():
    machine = {**MACHINE, "setup": f"nvcc_of /srv/theirs/cuda 13.0; {THEIRS}"}
    said = script(machine, f'CUDA_HOME=/srv/theirs/cuda ends 0 "{CLOSED}" gpumend check')
    assert "names no toolkit" not in said
