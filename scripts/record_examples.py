"""Records the shipped example snapshots on staged machines: python -m scripts.record_examples."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = {
    "gtx1080": ("gtx1080", "a GTX 1080 after `pip install torch`"),
    "rx6700xt": ("rx6700xt", "an RX 6700 XT with a ROCm build of PyTorch"),
    "tensorflow": ("tensorflow-cuda11-in-home", "TensorFlow 2.12, with CUDA 11 in the home folder"),
    "secure-boot": ("secure-boot", "an RTX 4090 with Secure Boot on"),
    "healthy": ("laptop", "an RTX 4090 beside Intel graphics, with nothing wrong"),
}


def record(machine: str, note: str) -> str:
    """Gives the snapshot of a staged machine, as a user's own machine would look."""
    gpumend = Path(sys.executable).with_name("gpumend")
    command = [sys.executable, "-m", "tests.rig.stage", machine, str(gpumend), "snapshot"]
    text = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    facts = json.loads(text)["facts"]
    # The stage borrows these from the machine that it runs on.
    text = text.replace(facts["environment"]["prefix"], "/home/user/.venv")
    text = text.replace(facts["host"]["kernel"], "6.1.0-40-amd64")
    document = json.loads(text) | {"staged": True, "note": note}
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    for name, (machine, note) in EXAMPLES.items():
        (ROOT / f"src/gpumend/examples/{name}.json").write_text(record(machine, note))
