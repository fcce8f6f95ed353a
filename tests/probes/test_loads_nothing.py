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
        for command in "fix --dry-run" snapshot "plan torch --offline"; do
          status=0; gpumend $command >/dev/null || status=$?
          [ $status -le 1 ]
        done
        never test -e {TRACE}
        python -c 'import ctypes; ctypes.CDLL("libcuda.so.1").cuInit(0)'
        test -e {TRACE}
        """,
    )


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.get("bound") == ""])
def test_monitor_does_not_load_the_driver(name):
    script(CASES[name], f"ends 1 no-driver gpumend monitor --once --json; never test -e {TRACE}")
