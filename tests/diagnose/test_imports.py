"""A diagnosis loads the rules of what is present, and no advice that it does not give."""

import sys

import pytest

from tests.conftest import ROOT, run

ELSEWHERE = ("systems.wsl", "systems.windows", "vendors.intel", "zluda", "planner", "repair")
ROCM = "backend='rocm', toolkit='6.3', code=code('gfx1100')"


@pytest.mark.parametrize(
    ("machine", "present", "absent"),
    [
        ("nvidia('sm_86', environment=environment(torch()))", "vendors.nvidia", "vendors.amd"),
        (
            f"amd('gfx1100', environment=environment(torch({ROCM})))",
            "vendors.amd",
            "vendors.nvidia",
        ),
    ],
)
def test_a_healthy_machine_loads_only_its_own_rules(machine, present, absent):
    script = (
        "import sys; from tests.diagnose.machines import *; "
        f"assert diagnose({machine}).verdict == 'ready'; print(*sys.modules)"
    )
    loaded = run(sys.executable, "-c", script, cwd=ROOT).stdout.split()
    assert f"gpumend.{present}.rules" in loaded
    assert not {f"gpumend.{name}" for name in (absent, *ELSEWHERE)} & set(loaded)
