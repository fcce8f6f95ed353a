import json
import os
import re
import shutil
import sys
import zipfile

import jsonschema
import pytest

import gpumend
from gpumend.model.facts import Facts, Snapshot
from gpumend.share import file
from tests.conftest import GPUMEND, ROOT, build_library, program, run, wheels


def cli(*arguments, **options):
    return run(GPUMEND, *arguments, check=False, **options)


def test_check_is_the_default_and_the_module_runs_it():
    module = run(sys.executable, "-m", "gpumend", "--example", "gtx1080", check=False)
    assert (module.returncode, module.stdout) == (1, cli("check", "--example", "gtx1080").stdout)
    assert "has no code for your GeForce GTX 1080 (sm_61)" in module.stdout
    assert "\x1b" not in module.stdout


def test_a_snapshot_through_a_pipe_gives_the_live_diagnosis():
    live = json.loads(cli("--json").stdout)
    replayed = json.loads(
        cli("check", "--from", "-", "--json", input=cli("snapshot").stdout).stdout
    )
    assert (replayed["verdict"], replayed["chain"]) == (live["verdict"], live["chain"])


def test_no_gpu_is_a_failure_only_when_one_is_required():
    empty = file.dumps(Snapshot(Facts()))
    plain, required = (cli("--from", "-", *flag, input=empty) for flag in ([], ["--require-gpu"]))
    assert (plain.returncode, required.returncode) == (0, 1)
    assert "driver" not in plain.stdout


def test_no_other_variable_reaches_a_snapshot():
    assert "hunter2" not in cli("snapshot", env={**os.environ, "CUDA_TOKEN": "hunter2"}).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--python", "/no/such"], "does not exist"),
        (["--from", "/no/such"], "No such file"),
        (["--from", ROOT / "LICENSE"], "not a gpumend snapshot"),
        (["--from", "a", "--python", "b"], "only one of"),
        (["--example", "x"], "gtx1080"),
        (["--timeout", "nan"], "more than 0"),
        (["--frobnicate"], "No such option"),
        (["snapshot", "-o", "/no/such/file"], "cannot write"),
        (["inspect", ROOT / "LICENSE"], "not a library"),
        (["inspect", "\x1b[2J"], r"\x1b[2J"),
        (["inspect", "/bin/sh", "--gpu", "voodoo 9000"], "--gpu"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message):
    done = cli(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_inspect_says_what_a_library_needs(tmp_path):
    needed = build_library(tmp_path / "deps/libneeded.so")
    gone = build_library(tmp_path / "libgone.so")
    top = build_library(tmp_path / "libtop.so", "", needed, gone, "-Wl,-rpath,$ORIGIN/deps")
    gone.unlink()
    document = json.loads(cli("inspect", top, "--gpu", "1080ti", "--json").stdout)
    jsonschema.validate(document, json.loads((ROOT / "docs/schemas/inspect.json").read_text()))
    assert [(x["soname"], x["path"]) for x in document["needs"][:2]] == [
        ("libneeded.so", str(needed)),
        ("libgone.so", None),
    ]
    assert document["fits"][0]["runs"] == "no-gpu-code"
    assert re.search(r"libgone.so +not found, for libtop.so", cli("inspect", top).stdout)


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "wheel"])
@pytest.mark.parametrize("cut", [False, True], ids=["whole", "cut"])
def test_inspect_judges_a_package_against_cards(tmp_path, packed, cut):
    path = tmp_path / "package"
    path.mkdir()
    shutil.copy(wheels("torch-cu130") / "torchvision/_C_stable.so", path)
    if cut:
        (path / "cut.so").write_bytes((path / "_C_stable.so").read_bytes()[:9000])
    if packed:
        with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            for member in path.iterdir():
                wheel.write(member, member.name)
        path = tmp_path / "a.whl"
    found = gpumend.inspect(path, gpus=["RTX 4090", "GTX 1080", "sm_130", "RX 6800 XT"])
    assert [fit.runs for fit in found.fits] == (
        ["unknown", "no"] * 2 if cut else ["yes", "no", "jit", "no"]
    )
    assert [gap.subject for gap in found.gaps] == ["cut.so"] * cut
    assert cli("inspect", path, "--gpu", "GTX 1080").returncode == 1


def test_a_damaged_wheel(tmp_path):
    (tmp_path / "a.whl").write_bytes(b"PK\x03\x04" + bytes(99))
    with pytest.raises(gpumend.InputError, match="damaged"):
        gpumend.inspect(tmp_path / "a.whl")


def test_inspect_follows_a_program_into_its_libraries(tmp_path):
    kernels = shutil.copy(wheels("torch-cu130") / "nvidia/cudnn/lib/libcudnn_ops.so.9", tmp_path)
    flags = ("-Wl,--no-as-needed,--allow-shlib-undefined,-rpath,$ORIGIN", kernels)
    run(
        program("gcc"),
        "-x",
        "c",
        "-",
        "-x",
        "none",
        "-o",
        tmp_path / "app",
        *flags,
        input="int main() {}",
    )
    found = gpumend.inspect(tmp_path / "app", gpus=["GTX 1080", "RTX 4090"])
    assert (found.kind, [fit.runs for fit in found.fits]) == ("program", ["no", "yes"])
    assert [x.soname for x in found.needs if x.path is None] == ["libcudnn_graph.so.9"]


def test_inspect_gives_the_cuda_that_tensorflow_opens():
    assert gpumend.inspect(wheels("tf212") / "tensorflow").declares == ("CUDA 11.8", "cuDNN 8")


def test_closed_streams():
    assert run("sh", "-c", f"{GPUMEND} check --example healthy >&- <&-").stderr == ""
