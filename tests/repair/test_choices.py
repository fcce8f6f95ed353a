"""A mask is the user's choice: no setting overrules one, and `run` keeps one that is deliberate."""

import shlex

import pytest

from gpumend.model.settings import EnvironmentSetting as Setting
from gpumend.model.settings import Manifest
from gpumend.settings import manifest
from tests.repair.test_fix import SEEN
from tests.rig.staging import script

RX6800 = {"gpus": ["rx6800xt"], "env": "torch-rocm"}


@pytest.mark.parametrize(
    "mask", ["CUDA_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=-1", "ROCR_VISIBLE_DEVICES=3"]
)
def test_a_mask_for_one_command_is_kept(mask):
    name, value = mask.split("=")
    script(
        RX6800,
        SEEN
        + f"""
        start=$(tree ~ "$VIRTUAL_ENV")
        {mask} ends 1 'counts as chosen for this command' gpumend fix --yes gpu.hidden
        same "$start" ~ "$VIRTUAL_ENV"
        test "$(seen {name} env {mask})" = '{value}'
        test "$({mask} gpumend run -- printenv {name} && echo .)" = '{value}'$'\\n.'
        """,
    )


def test_a_start_up_file_that_asks_for_the_cpu_is_edited_only_on_request():
    script(
        {**RX6800, "vars": {"HIP_VISIBLE_DEVICES": "-1"}},
        """
        echo 'export HIP_VISIBLE_DEVICES=-1' >~/.bashrc; start=$(tree ~ "$VIRTUAL_ENV")
        ends 1 'counts as deliberate' gpumend fix --yes; same "$start" ~ "$VIRTUAL_ENV"
        test "$(gpumend run -- printenv HIP_VISIBLE_DEVICES)" = -1
        ends 1 'Open a new shell' gpumend fix --yes gpu.hidden; grep -q '^# disabled' ~/.bashrc
        """,
    )


def test_a_stale_mask_leaves_its_file_and_still_counts_when_it_is_typed():
    script(
        {**RX6800, "gpus": ["raphael", "rx6800xt"], "vars": {"HIP_VISIBLE_DEVICES": "0"}},
        SEEN
        + """
        echo 'export HIP_VISIBLE_DEVICES=0' >~/.bashrc; start=$(tree ~ "$VIRTUAL_ENV")
        test "$(gpumend run -- printenv HIP_VISIBLE_DEVICES)" = 1
        ends 1 'Open a new shell' gpumend fix --yes
        unset HIP_VISIBLE_DEVICES; . ~/.bashrc; is ready
        test "$(seen HIP_VISIBLE_DEVICES env)" = 1
        test "$(seen HIP_VISIBLE_DEVICES env HIP_VISIBLE_DEVICES=0)" = 0
        test "$(seen HIP_VISIBLE_DEVICES env CUDA_VISIBLE_DEVICES=)" = None
        gpumend undo --yes; same "$start" ~ "$VIRTUAL_ENV"
        """,
    )


def test_the_first_releases_setting_against_a_mask_is_found_and_taken_out():
    setting = Setting("unset", "CUDA_VISIBLE_DEVICES", replaces="")
    kept = Setting("set", "CUDA_HOME", ("/kept",))
    contents = manifest.files(Manifest((setting, kept)), "$SITE")
    # What makes that release's hook differ: it obeys the setting unless GPUMEND_SETTLED is set.
    contents["$SITE/_gpumend_settings.py"] = (
        b"import os\ndef apply(framework):\n"
        b"    if 'GPUMEND_SETTLED' not in os.environ: os.environ.pop('CUDA_VISIBLE_DEVICES')\n"
    )
    setup = "".join(f"echo {shlex.quote(t.decode())} >{path}\n" for path, t in contents.items())
    script(
        {**RX6800, "setup": setup},
        SEEN
        + """
        test "$(seen CUDA_VISIBLE_DEVICES env CUDA_VISIBLE_DEVICES=)" = None
        test -z "$(seen CUDA_VISIBLE_DEVICES env CUDA_VISIBLE_DEVICES= /tmp/gpumend run -q --)"
        ends 0 environment.outdated-settings gpumend check
        ends 0 'outdated-settings is repaired' gpumend fix --yes
        test -z "$(seen CUDA_VISIBLE_DEVICES env CUDA_VISIBLE_DEVICES=)"
        test "$(seen CUDA_HOME env)" = /kept
        """,
    )


def test_a_mask_that_a_shell_function_sets_is_chosen():
    script(
        {**RX6800, "vars": {"HIP_VISIBLE_DEVICES": "7"}},
        r"""
        printf 'no_gpu() {\n  export HIP_VISIBLE_DEVICES=7\n}\n' >~/.bashrc
        test "$(gpumend run -- printenv HIP_VISIBLE_DEVICES)" = 7
        ends 1 'line 2 sets HIP_VISIBLE_DEVICES in a function' gpumend fix --yes
        """,
    )
