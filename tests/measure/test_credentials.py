"""What `bench --compare` shows and saves of the commands that it is given."""

import json
import shlex

import pytest

from gpumend.measure.credentials import masked
from tests.conftest import GPUMEND, run


@pytest.mark.parametrize(
    "command",
    [
        "HF_TOKEN={} python a.py",
        "python a.py --api-key {}",
        "python a.py --password={} --max-tokens 4096",
        "python a.py https://{}@example.org/data?size=4096",
        "python a.py https://example.org/data?access_token={}&size=4096",
        "curl -H 'Authorization: Bearer {}'",
        "sh -c 'WANDB_API_KEY={} python a.py --seed 4096'",
    ],
)
def test_only_the_credential_is_hidden(command):
    text = command.format("s3cr3t")
    assert masked(text, shlex.split(text)) == command.format("***")


@pytest.mark.parametrize(("other", "status"), [("true", 0), ("sh -c 'echo $HF_TOKEN; exit 3'", 1)])
def test_a_comparison_holds_no_credential(tmp_path, other, status):
    commands = ("HF_TOKEN=s3cr3t true", f"HF_TOKEN=s3cr3t {other}")
    saved = tmp_path / "saved.json"
    done = run(GPUMEND, "bench", "--compare", *commands, "--pairs", "5", "-o", saved, check=False)
    assert (done.returncode, json.loads(saved.read_text())["a"]) == (status, "HF_TOKEN=*** true")
    assert "s3cr3t" not in done.stdout + done.stderr + saved.read_text()
