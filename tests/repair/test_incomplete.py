"""`fix` and `undo` for packages that have lost files or requirements."""

import pytest

from tests.rig.index import rocm_torch_wheel, wheel
from tests.rig.staging import readable, script


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_fix_brings_back_what_was_lost_and_undo_takes_that_back(tmp_path, installer):
    rocm_torch_wheel(tmp_path, ["helper", "small>=1"])
    files = {"helper/__init__.py": "from . import part\n", "helper/part.py": "a = 1\n"}
    wheel(tmp_path, "helper", "1.0", files)
    wheel(tmp_path / "later", "helper", "2.0", files)
    wheel(tmp_path, "small", "1.0")
    said = script(
        {"gpus": ["rx6800xt"], "env": "empty", "setup": readable(tmp_path)},
        f"""
        python -m venv {"" if installer == "pip" else "--without-pip"} ~/env; . ~/env/bin/activate
        uv pip install -q --no-index --find-links /tmp/given torch
        site=$(echo ~/env/lib/*/site-packages); rm "$site/torch/__init__.py"
        echo 'import helper, small' >"$site/torch/__init__.py"; is ready
        rm -r "$site/helper/part.py" "$site"/small*; start=$(tree ~)
        ends 1 'helper/part.py is gone' gpumend check
        gpumend fix --yes --installer {installer}; is ready; python -Bc 'import torch'
        test -d "$site/helper-1.0.dist-info"
        gpumend undo --yes; same "$start" ~; is package.incomplete
        """,
        PIP_CONFIG_FILE="/dev/null",
        PIP_NO_INDEX=1,
        PIP_FIND_LINKS="/tmp/given /tmp/given/later",
    )
    assert "is installed without small, which torch needs" in said
