"""Commands that only look never start NVIDIA's driver where that would load a module."""

import pytest

from tests.rig.cases import load_cases
from tests.rig.staging import script

CASES = {name: c for name, c in load_cases().items() if "ON_DEMAND" in c.get("quirks", ())}
TRACE = "/tmp/nvidia-modprobe-ran"


@pytest.mark.parametrize("name", CASES)
def test_no_module_is_loaded(name):
    case = CASES[name]
    script(
        case,
        f"""
        is {case["expect"]}
        for command in "fix --dry-run" snapshot "plan torch --offline" "monitor --count 1"; do
          status=0; gpumend $command >/dev/null || status=$?
          [ $status -le 1 ]
        done
        never test -e {TRACE}
        python -c 'import ctypes; ctypes.CDLL("libcuda.so.1").cuInit(0)'
        test -e {TRACE}
        """,
    )
