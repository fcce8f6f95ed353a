"""`run` and `env`."""

import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumend.render import shells
from tests.conftest import GPUMEND, program, run
from tests.rig.staging import script


def launch(*command, **options):
    return run(GPUMEND, "run", "--", *command, check=False, **options)


def test_arguments_streams_and_status_pass_through():
    words = ["a b", "", "--json", "é'\"$x"]
    done = launch(
        "sh", "-c", 'cat; printf "[%s]" "$@"; echo err >&2; exit 7', "sh", *words, input="in"
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "in[a b][][--json][é'\"$x]", "err\n")


def test_two_streams_into_one_file_stay_in_order():
    command = [GPUMEND, "run", "sh", "-c", "for n in $(seq 200); do echo $n; echo $n >&2; done"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.stdout.split() == [str(n) for n in range(1, 201) for _ in "ab"]


def test_a_terminal_stays_one():
    ours, theirs = os.openpty()
    test = "test -t 0 -a -t 1 -a -t 2 && echo all >&2"
    subprocess.run(
        [GPUMEND, "run", "sh", "-c", test], stdin=theirs, stdout=theirs, stderr=theirs, check=True
    )
    assert os.read(ours, 100) == b"all\r\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command_and_its_end_is_ours(number):
    text = (
        "import signal, time; signal.signal(2, signal.SIG_DFL); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [GPUMEND, "run", sys.executable, "-c", text], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert child.wait(20) == -number


def test_a_signal_to_the_group_arrives_once_even_after_a_stop():
    text = "import signal, time; signal.signal(15, lambda *_: print('TERM')); print(flush=True); time.sleep(1.5)"
    command = [GPUMEND, "run", sys.executable, "-c", text]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as child:
        child.stdout.readline()
        for number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGTERM):
            time.sleep(0.2)
            os.killpg(child.pid, number)
        assert (child.stdout.read(), child.wait()) == (b"TERM\n", 0)


def test_the_command_does_not_outlive_a_kill():
    command = [GPUMEND, "run", "sh", "-c", "sleep 0.3; echo; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        child.kill()
        assert child.communicate(timeout=20)[0] == b""


def test_a_pager_gets_its_keys(tmp_path):
    (text := tmp_path / "long").write_text("line\n" * 500)
    line = f"while sleep 0.5; do printf q || exit; done | {program('script')} -qec '{GPUMEND} run {program('more')} {text}' /dev/null"
    assert "line" in run("sh", "-c", line, timeout=30, env={**os.environ, "TERM": "vt100"}).stdout


def test_a_script_with_no_first_line_is_the_shells(tmp_path):
    (path := tmp_path / "bare").write_text("echo $1")
    path.chmod(0o755)
    assert launch(path, "word").stdout == "word\n"


def test_what_cannot_be_started(tmp_path):
    assert (launch("no-such-program").returncode, launch(tmp_path).returncode) == (127, 126)


def test_a_failure_that_is_not_the_gpus_is_not_explained():
    assert launch(sys.executable, "-c", "1/0").stderr.endswith("division by zero\n")


def test_it_does_not_wait_for_what_the_command_leaves_running():
    command = [GPUMEND, "run", "sh", "-c", "sleep 8 >/dev/null &"]
    subprocess.run(command, stderr=subprocess.DEVNULL, timeout=6, check=True)


def test_the_real_tensorflow_runs_with_nothing_changed_on_disk():
    machine = {"gpus": ["gtx1660ti"], "driver": "535.183.01", "env": "tf212"}
    said = script(
        {
            **machine,
            "setup": 'cuda11_toolkit "/opt/cuda 11.8"; ln -s "/opt/cuda 11.8" "/usr/local/cuda-11.8 x"',
        },
        """
        touch /tmp/start; gpumend run -- true
        test -z "$(find ~ "$VIRTUAL_ENV" -newer /tmp/start)"
        python=$VIRTUAL_ENV/bin/python
        (unset VIRTUAL_ENV; PATH=/usr/bin gpumend run -- "$python" "$RIG/start_framework.py" tensorflow)
        is library.not-on-path; eval "$(gpumend env)"; is ready
        """,
        needs=["cuda11"],
    )
    assert "GPUs: 1" in said


def test_a_gpu_error_is_explained_with_this_machines_facts():
    said = script(
        {"gpus": ["gtx1080"], "driver": "580.95.05", "env": "torch-cu130"},
        """gpumend run -- python -c 'raise RuntimeError("CUDA error: no kernel image is available for execution on the device")' || test $? = 1""",
    )
    assert "has no code for your GeForce GTX 1080" in said
    assert "cu126" in said


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
@settings(max_examples=4)
@given(
    st.lists(
        st.text(st.sampled_from("a '\"\\$`;#\n\t*~=!(é\u2019{%"), min_size=1),
        min_size=25,
        max_size=25,
    )
)
def test_each_shell_reads_back_what_was_quoted(shell, tmp_path, values):
    lines = [shells.assignment(shell, f"V{n}", value) for n, value in enumerate(values)]
    file = tmp_path / "script.ps1"
    file.write_text(
        "\n".join(
            [
                *lines,
                shells.assignment(shell, "GONE", None),
                "/bin/sh -c 'cat /proc/self/environ >seen'",
            ]
        )
    )
    run(
        program("pwsh" if shell == "powershell" else shell),
        file,
        cwd=tmp_path,
        env={**os.environ, "GONE": "1"},
    )
    seen = dict(entry.partition("=")[::2] for entry in (tmp_path / "seen").read_text().split("\0"))
    assert [seen[f"V{n}"] for n in range(len(values))] == values
    assert "GONE" not in seen
