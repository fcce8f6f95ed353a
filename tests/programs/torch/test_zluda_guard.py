"""The guard in the real torch, whose switches and dispatcher work without a card."""

import os
import sys

import pytest

from gpumend.model.errors import InputError
from gpumend.programs.torch.zluda import PART
from gpumend.zluda import tables as zluda
from tests.conftest import run, wheels

FAULTS = {"attention": "", "cudnn": ""}
SWITCHES = """
import torch
def switches():
    b = torch.backends
    fused = b.cuda.flash_sdp_enabled(), b.cuda.mem_efficient_sdp_enabled(), b.cuda.cudnn_sdp_enabled()
    return any(fused), b.cuda.math_sdp_enabled(), b.cudnn.enabled
"""
INSISTING = f"""
import importlib.util
assert importlib.util.find_spec("torch")  # as transformers asks, before it imports
{SWITCHES}
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attention
OFF = (False, True, False)
assert switches() == OFF
q = torch.randn(1, 2, 8, 16)
right = torch.softmax(q @ q.mT / 4, -1) @ q
def fused(q):
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        return attention(q, q, q)
assert torch.allclose(fused(q), right, atol=1e-5)
assert torch.allclose(torch.compile(fused, backend="eager", fullgraph=True)(q), right, atol=1e-5)
with torch.backends.cuda.sdp_kernel(enable_math=False), torch.backends.cudnn.flags(enabled=True):
    assert switches() == OFF
torch.backends.cuda.enable_flash_sdp(True)
torch.backends.cudnn.enabled = True
assert switches() == OFF
on_card = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
try:
    torch.ops.aten._scaled_dot_product_efficient_attention.default.redispatch(on_card, q, q, q, None, False)
except RuntimeError as error:
    print(error)
"""


def python(name="torch-cu130"):
    return wheels(name).parents[2] / "bin/python"


def in_run(faults=FAULTS, **variables):
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
    return variables | PART.variables(faults, variables)


def test_code_that_asks_for_a_fused_kernel_gets_right_numbers_or_a_refusal():
    done = run(python(), "-c", INSISTING, env=in_run())
    assert "fused attention is off on ZLUDA" in done.stdout
    assert done.stderr.count("fused attention is off on ZLUDA") == 1
    assert done.stderr.count("cuDNN is off on ZLUDA") == 1
    assert "verrid" not in done.stderr


def test_a_child_is_guarded_but_for_what_the_user_keeps():
    child = f"{SWITCHES}print(switches())"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    done = run(python(), "-c", code, env=in_run(GPUMEND_ZLUDA_KEEP="cudnn"))
    assert (done.stdout, done.stderr.count("gpumend")) == ("(False, True, True)\n", 0)


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(child, env={**os.environ, 'PYTHONPATH': '/mine'})",
        "subprocess.run(child, env={b'PYTHONPATH': b'/mine'})",
        "os.environ['PYTHONPATH'] = '/mine'; subprocess.run(child)",
        "os.environ['PYTHONPATH'] = '/mine'; os.system(shlex.join(child))",
        "del os.environ['PYTHONPATH']; child[2] += ' or 1'; subprocess.run(child)",
        "os.execvpe(child[0], child, {'PYTHONPATH': '/mine'})",
        "os.waitpid(os.posix_spawn(child[0], child, {'PYTHONPATH': '/mine'}), 0)",
    ],
)
def test_a_child_with_a_path_of_its_own_is_guarded(start):
    child = (
        "import os, sys; print('gpumend_zluda' in sys.modules, os.environ['GPUMEND_ZLUDA_OFF']); "
        "assert '/mine' in sys.path"
    )
    code = f"import os, shlex, subprocess, sys; child = [sys.executable, '-c', {child!r}]; {start}"
    done = run(sys.executable, "-c", code, env=in_run())
    assert (done.stdout, done.stderr) == ("True attention,cudnn\n", "")


@pytest.mark.parametrize("own", ["mine = 1", "import absent_module", "1 / 0", None])
def test_the_users_sitecustomize_runs_as_it_would_have(tmp_path, own):
    if own:
        (tmp_path / "sitecustomize.py").write_text(f"print('ran')\n{own}")
    code = "import sys; print(getattr(sys.modules.get('sitecustomize'), 'mine', None))"
    plain = run(sys.executable, "-c", code, env=in_run({}, PYTHONPATH=str(tmp_path)))
    code += "; assert 'gpumend_zluda' in sys.modules"
    guarded = run(sys.executable, "-c", code, env=in_run(PYTHONPATH=str(tmp_path)))
    assert (guarded.stdout, guarded.stderr) == (plain.stdout, plain.stderr)


def test_python_2_starts_as_before():
    done = run(python("python27"), "-c", "import json; print(1)", env=in_run())
    assert (done.stdout, done.stderr) == ("1\n", "")


@pytest.mark.parametrize("options", ["-I", "-sE", "-W ignore -S", "-Xutf8 -Ic"])
def test_a_python_that_would_not_load_it_is_refused(options):
    with pytest.raises(InputError, match=r"Leave -[IES] out"):
        PART.require_reach([sys.executable, *options.split(), "a.py"], FAULTS, {})


@pytest.mark.parametrize(
    "options", ["a.py -I", "-m pytest -E", "-WI -u a.py", "-c pass -S", "- -I"]
)
def test_a_programs_own_options_are_not_pythons(options):
    PART.require_reach([sys.executable, *options.split()], FAULTS, {})


def test_an_embedded_python_must_read_pth_files_and_be_staged(tmp_path):
    (program := tmp_path / "python.exe").touch(0o755)
    for line, cure in (("#import site", "add the line `import site`"), ("import site", "stage")):
        (tmp_path / "python311._pth").write_text(f".\n{line}\n")
        with pytest.raises(InputError, match=cure):
            PART.require_reach([str(program)], FAULTS, {})
    (site := tmp_path / "Lib/site-packages").mkdir(parents=True)
    (site / "gpumend-zluda.pth").touch()
    PART.require_reach([str(program)], FAULTS, {})


def test_cudnn_is_faulty_only_on_the_card_where_it_hangs():
    assert list(zluda.faults(["gfx1200"])) == ["attention"]
    assert list(zluda.faults(["gfx1200", "gfx1150"])) == ["attention", "cudnn"]
