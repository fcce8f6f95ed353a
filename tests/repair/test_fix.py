"""`fix` and `undo` without root, on staged machines."""

import pytest

from tests.conftest import long
from tests.rig.staging import script

RX6700 = {"gpus": ["rx6700xt"], "env": "torch-rocm"}
RX7900 = {
    "gpus": ["rx7900xtx"],
    "env": "torch-rocm",
    "vars": {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"},
}
TORCH = {"gpus": ["rtx4090"], "driver": "580.95.05", "env": "torch-cu130"}
TF = {"gpus": ["gtx1660ti"], "driver": "535.183.01", "env": "tf212"}
# What a variable is once a program has asked for torch; the stand-in cannot be imported.
SEEN = """seen() { "${@:2}" "$VIRTUAL_ENV/bin/python" -c "
import os
try: import torch
except ImportError: pass
print(os.environ.get('$1'))"; }
"""
# A start-up file behind a link, in a folder with an awkward name, in a legacy encoding.
BASHRC = r"""
mkdir ~/"my dot'files \"é\""; real=~/"my dot'files \"é\"/rc"; ln -s "$real" ~/.bashrc
printf '# caf\351\r\nA=1\n  export HSA_OVERRIDE_GFX_VERSION=10.3.0\nalias l=ls' >"$real"
chmod 640 "$real"; start=$(tree ~ "$VIRTUAL_ENV")
"""
RESTORED = 'same "$start" ~ "$VIRTUAL_ENV"'


def test_the_override_holds_for_this_environment_and_this_card_alone():
    said = script(
        {**RX6700, "setup": "chmod 666 /sys/bus/pci/devices/0000:01:00.0/device"},
        SEEN
        + f"""
        start=$(tree ~ "$VIRTUAL_ENV")
        ends 1 'There is no terminal' gpumend fix
        ends 1 'Nothing was changed' gpumend fix --dry-run --yes; {RESTORED}
        gpumend fix --yes; is ready
        test "$(seen HSA_OVERRIDE_GFX_VERSION env -i)" = 10.3.0
        test "$(seen HSA_OVERRIDE_GFX_VERSION env HSA_OVERRIDE_GFX_VERSION=9.0.0)" = 9.0.0
        test "$(seen HSA_OVERRIDE_GFX_VERSION env GPUMEND_SETTINGS=off)" = None
        fixed=$(tree ~ "$VIRTUAL_ENV"); gpumend fix --yes; same "$fixed" ~ "$VIRTUAL_ENV"
        echo 0x744c >/sys/bus/pci/devices/0000:01:00.0/device
        test "$(seen HSA_OVERRIDE_GFX_VERSION env -i)" = None
        gpumend undo --yes; {RESTORED}; gpumend undo --list; gpumend undo
        """,
    )
    assert "setting HSA_OVERRIDE_GFX_VERSION=10.3.0" in said
    assert "There is nothing to undo" in said


def test_a_stale_variable_is_traced_to_its_line():
    said = script(
        RX7900,
        SEEN
        + BASHRC
        + f"""
        gpumend fix --yes; is ready
        test "$(seen HSA_OVERRIDE_GFX_VERSION env)" = None
        test -L ~/.bashrc; test "$(stat -c %a "$real")" = 640
        env -u HSA_OVERRIDE_GFX_VERSION bash -c '. ~/.bashrc && test -z "$HSA_OVERRIDE_GFX_VERSION"'
        gpumend undo --yes; {RESTORED}; is rocm.override-wrong
        """,
    )
    assert "- export HSA_OVERRIDE_GFX_VERSION=10.3.0 + # disabled by gpumend" in said
    assert "gpumend: ignoring HSA_OVERRIDE_GFX_VERSION='10.3.0'" in said


def test_a_read_only_file_is_named_and_left():
    said = script(
        RX7900,
        BASHRC + 'chmod 444 "$real"; start=$(tree ~); gpumend fix --yes; is ready; same "$start" ~',
    )
    assert "line 3 sets HSA_OVERRIDE_GFX_VERSION, and is left as it is: it is read-only" in said


def test_a_line_edited_since_is_not_overwritten():
    script(
        RX7900,
        BASHRC
        + """
        gpumend fix --yes; sed -i 's/10.3.0/11.0.0/' "$real"; edited=$(tree ~)
        ends 1 'has been changed since; the original is kept as' gpumend undo --yes
        ends 1 'That is still there' gpumend undo --yes
        same "$edited" ~; is rocm.override-wrong
        """,
    )


@pytest.mark.parametrize("fault", ["kill", "full", long("term")])
def test_a_fault_at_every_write_of_fix(fault):
    said = script(
        RX7900,
        BASHRC
        + f"""
        old=$(md5sum <"$real"); gpumend fix -y >/dev/null; new=$(md5sum <"$real"); gpumend undo -y
        for n in $(seq 500); do
          status=0; "$TEST_PYTHON" "$RIG/fault.py" {fault} $n fix --yes >/tmp/said 2>&1 || status=$?
          never grep Traceback -A30 /tmp/said
          now=$(md5sum <"$real"); [ "$now" = "$old" -o "$now" = "$new" ]
          test -z "$(python -c pass 2>&1)"
          [ {fault} = kill -o "$now" = "$new" ] || {RESTORED}
          gpumend undo --yes >/dev/null; {RESTORED}; echo survived
          if [ $status = 77 ]; then break; fi
        done
        """,
    )
    assert said.count("survived") > 10


def test_undo_killed_at_every_write_can_be_run_again():
    said = script(
        RX7900,
        BASHRC
        + f"""
        for n in $(seq 500); do
          gpumend fix --yes >/dev/null
          status=0; "$TEST_PYTHON" "$RIG/fault.py" kill $n undo --yes >/tmp/said 2>&1 || status=$?
          never grep Traceback -A30 /tmp/said
          gpumend undo --yes >/dev/null; {RESTORED}; echo survived
          if [ $status = 77 ]; then break; fi
        done
        """,
    )
    assert said.count("survived") > 10


def test_a_really_full_disk():
    said = script(
        {**RX7900, "setup": "mount -t tmpfs -o size=128k,uid=4242 none /home/user"},
        "cd ~"
        + BASHRC
        + f"""
        for room in 0 1 2 3 4 5 6 7 8 20; do
          mkdir -p ~/.cache; cat /dev/zero >~/.cache/fill || true; truncate -s -$((room * 4096)) ~/.cache/fill
          gpumend fix --yes >/tmp/said 2>&1 || test $? = 1; cat /tmp/said
          cat /dev/zero >>~/.cache/fill || true
          gpumend undo --yes; {RESTORED}; rm ~/.cache/fill
        done
        """,
    )
    assert "No space left on device" in said
    assert "is repaired" in said
    assert "Traceback" not in said


def test_two_at_once_make_one_repair():
    said = script(
        RX7900,
        BASHRC
        + f"""
        gpumend fix --yes >/tmp/one & one=$!; gpumend fix --yes >/tmp/two; wait $one; cat /tmp/one /tmp/two
        gpumend undo --yes; {RESTORED}
        """,
    )
    assert said.count("is repaired") == 1


def test_the_real_tensorflow_finds_a_toolkit_that_is_off_the_path():
    said = script(
        {**TF, "setup": 'cuda11_toolkit "/opt/my cuda-11.8"'},
        """
        is library.not-on-path; gpumend fix --yes; is ready
        env -i "$VIRTUAL_ENV/bin/python" "$RIG/start_framework.py" tensorflow
        python -c 'import importlib.util as u, sys; u.find_spec("tensorflow"); assert "_gpumend_settings" not in sys.modules'
        gpumend undo --yes; is library.not-on-path
        """,
        needs=["cuda11"],
    )
    assert "GPUs: 1" in said
    assert "toolkit.missing is repaired" in said


def test_the_real_torch_gets_past_a_stub_and_a_shadowing_cudnn():
    setup = """
    library /opt/stubs/libcuda.so.1 'int cuInit(void) { return 34; }'
    mkdir /opt/old; ln -s "$(site cuda11)/nvidia/cudnn/lib/libcudnn.so.8" /opt/old/libcudnn.so.9
    """
    said = script(
        {**TORCH, "setup": setup, "vars": {"LD_LIBRARY_PATH": "/opt/stubs:/opt/old"}},
        """
        echo 'export LD_LIBRARY_PATH=/opt/stubs:/opt/old${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}' >~/.profile
        is driver.stub; gpumend fix --yes; is ready; cat ~/.profile
        python "$RIG/start_framework.py" torch
        """,
        needs=["cuda11"],
    )
    assert "export LD_LIBRARY_PATH=/opt/old${LD" in said
    assert "cuDNN 92400" in said
    assert "Error 801" in said


def test_the_integrated_gpu_is_hidden():
    script(
        {**RX6700, "gpus": ["raphael", "rx6800xt"]},
        SEEN
        + """
        is gpu.wrong-device; gpumend fix --yes; is ready
        test "$(seen HIP_VISIBLE_DEVICES env -i)" = 1
        test "$(seen HIP_VISIBLE_DEVICES env SLURM_JOB_ID=7)" = None
        test "$(seen HIP_VISIBLE_DEVICES env ROCR_VISIBLE_DEVICES=1)" = None
        """,
    )


@pytest.mark.parametrize(
    "owner",
    [
        {"vars": {"SLURM_JOB_ID": "7"}},
        {"vars": {"KUBERNETES_SERVICE_HOST": "x"}},
        {"setup": "touch /.dockerenv"},
        {"vars": {"_CONDOR_SLOT": "slot1"}},
        {"setup": "put /etc/profile.d/gpus.sh 'export CUDA_VISIBLE_DEVICES='"},
    ],
    ids=["Slurm", "Kubernetes", "Docker", "HTCondor", "administrator"],
)
def test_other_peoples_cards_stay_hidden(owner):
    script(
        {**TORCH, **owner},
        """
        export CUDA_VISIBLE_DEVICES=; is gpu.hidden
        ends 1 gpu.hidden gpumend fix --yes gpu.hidden
        is gpu.hidden; test ! -e "$VIRTUAL_ENV"/lib/*/site-packages/gpumend-settings.json
        gpumend run -- printenv CUDA_VISIBLE_DEVICES; test -z "$(gpumend env 2>/dev/null)"
        """,
    )


def test_cuda_home():
    script(
        {**TORCH, "setup": "nvcc_of /usr/local/cuda-13.0 13.0.1", "vars": {"CUDA_HOME": "/gone"}},
        """gpumend fix --yes
        python -c 'import os, torch; assert os.environ["CUDA_HOME"] == "/usr/local/cuda-13.0"'""",
    )


def test_a_repair_that_does_not_help_is_rolled_back():
    """The interpreter has loaded the wrong copy before any hook runs."""
    setup = """
    mkdir /opt/old; library /opt/old/libcuda.so.1 'int cuInit(void) { return 34; }'
    echo /opt/old/libcuda.so.1 >/tmp/preloaded
    """
    said = script(
        {**TORCH, "env": "empty", "setup": setup, "vars": {"LD_LIBRARY_PATH": "/opt/old"}},
        """
        export LD_PRELOAD=libcuda.so.1; start=$(tree ~ "$VIRTUAL_ENV")
        ends 1 'Nothing was changed' gpumend fix --yes
        same "$start" ~ "$VIRTUAL_ENV"
        """,
    )
    assert "failed" in said


def test_on_a_terminal_it_asks():
    said = script(
        RX6700,
        """
        echo n | ends 1 'Nothing was changed' script -qec '/tmp/gpumend fix' /dev/null
        is rocm.override-needed
        echo y | script -qec '/tmp/gpumend fix' /dev/null; is ready
        gpumend undo --prune 1 --yes; gpumend undo --prune 0 --yes; gpumend undo --yes; is ready
        """,
    )
    assert "Make this change? [y/N]" in said
    assert "Nothing is that old" in said


def test_the_processes_that_hold_a_card_are_named():
    full = """
    put /sys/bus/pci/devices/0000:01:00.0/mem_info_vram_used $((16 * 2**30 - 4096))
    put /sys/class/kfd/kfd/proc/4321/vram_40001 $((15 * 2**30)); put /proc/4321/comm ollama
    """
    said = script(
        {**RX6700, "gpus": ["rx6800xt"], "setup": full},
        "ends 1 gpu.out-of-memory gpumend fix --yes",
    )
    assert "process 4321 (ollama) holds 15 GiB" in said
    said = script({**TORCH, "quirks": ["EXCLUSIVE"]}, "ends 1 gpu.busy gpumend fix --yes --system")
    assert "process 1 (python" in said
    assert "Nothing was changed" in said
