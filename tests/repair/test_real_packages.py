"""`install` and `fix` with real frameworks, from the package index."""

import os

import pytest

from tests.rig.staging import script

STARTS = "Error 801: operation not supported"  # as far as the stand-in driver lets torch get


def on(card, driver, text, quirks=(), **variables):
    """Each downloads some 3 GB, so it runs only where the real wheels were asked for."""
    kept = {
        k: v
        for k, v in os.environ.items()
        if k.startswith(("UV_SYSTEM", "UV_DEFAULT", "SSL_")) or "proxy" in k.lower()
    }
    machine = {"gpus": [card], "driver": driver, "env": "empty", "quirks": quirks}
    return script(machine, text, needs=["torch-cu130"], timeout=900, **kept, **variables)


@pytest.mark.long
def test_jax_for_an_rtx_4090():
    text = (
        'gpumend install jax --installer uv --yes; is ready; python "$RIG/start_framework.py" jax'
    )
    assert "stream executor for device CUDA:0" in on("rtx4090", "580.95.05", text)


@pytest.mark.long
def test_torch_for_a_gtx_1080_and_then_its_repair():
    said = on(
        "gtx1080",
        "580.95.05",
        """
        gpumend install torch torchvision --default-index-only --installer uv --yes; is ready
        uv pip uninstall -q nvidia-cudnn-cu12
        UV_SYSTEM_CERTS=1 uv pip install -q --no-deps torchvision==0.21.0
        site=$(echo "$VIRTUAL_ENV"/lib/*/site-packages)
        broken() { ls "$site" "$site/nvidia"; tree "$site"/torchvision*; }; start=$(broken)
        is library.missing
        gpumend fix --installer uv --yes; is ready
        python "$RIG/start_framework.py" torch
        gpumend undo --yes; is library.missing; diff <(echo "$start") <(broken)
        """,
    )
    assert "imported; built for sm_50 sm_60" in said
    assert STARTS in said
    assert "framework.companion-mismatch is repaired" in said
