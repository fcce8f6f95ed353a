"""What each program adds to the shared rules, and what a program gets that adds nothing."""

from dataclasses import replace

import pytest

from gpumend.diagnose.advice.packages import exact
from gpumend.diagnose.advice.rivals import in_the_way
from gpumend.diagnose.diagnose import diagnose
from gpumend.model.actions import Packages
from gpumend.model.environment import Framework, Library, Package
from tests.diagnose.machines import environment, nvidia, outcome, torch, variables

PLAIN = Framework("madeup", "1.2", "madeup-gpu", "/e/madeup", "cuda", "12.4")
OLD_CUDNN = Library("libcudnn.so.9", path="/usr/lib/libcudnn.so.9", version="9.0.0")


def machine(*frameworks, **changes):
    return nvidia("sm_80", environment=environment(*frameworks), **changes)


@pytest.mark.parametrize(
    ("changes", "cause", "advice"),
    [
        ({}, "ready", ""),
        ({"libraries": (Library("libcublas.so.12"),)}, "library.missing", "nvidia-cublas-cu12"),
        ({"libraries": (Library("libmadeup.so"),)}, "library.missing", "madeup-gpu==1.2"),
        ({"libraries": (Library("libz.so.1"),)}, "library.missing", "provides libz.so.1"),
        (
            {"libraries": (Library("libcublas.so.10"),), "toolkit": "10.1"},
            "library.missing",
            "Install CUDA 10.1",
        ),
        ({"libraries": (OLD_CUDNN,), "cudnn": "9.5"}, "library.cudnn-mismatch", "cudnn-cu12==9.*"),
        ({"backend": "cpu"}, "framework.cpu-build", "build of madeup"),
        ({"backend": "rocm"}, "framework.wrong-vendor", "build of madeup"),
    ],
)
def test_a_program_without_rules_is_judged_and_advised(changes, cause, advice):
    found, steps = outcome(machine(replace(PLAIN, **changes)))
    assert found == cause
    assert advice in steps
    assert "plan" not in steps


def test_torch_can_be_told_to_accept_another_cudnn():
    framework = torch(libraries=(OLD_CUDNN,), cudnn="9.5")
    assert outcome(machine(framework))[0] == "library.cudnn-mismatch"
    waiver = variables(PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK="1")
    assert outcome(machine(framework, variables=waiver))[0] == "ready"


def test_onnxruntime_gets_its_libraries_through_torch_alone():
    path = "/e/site-packages/nvidia/cublas/lib/libcublas.so.12"
    loaded = (Library("libcublas.so.12", path=path),)
    lacking = (Library("libcublas.so.12", elsewhere=(path,)),)
    runtime = Framework("onnxruntime", "1.22", backend="cuda", libraries=lacking)
    for other, severity in ((torch(), "warning"), (PLAIN, "error")):
        (finding,) = diagnose(machine(runtime, replace(other, libraries=loaded))).findings
        assert (finding.id, finding.severity) == ("library.not-on-path", severity)
        assert "preload_dlls" in finding.steps[-1].text


@pytest.mark.parametrize(
    ("program", "names"),
    [
        ("madeup", []),
        ("tensorflow", ["tensorflow-cpu", "tensorflow-gpu"]),
        ("jax", ["jax-cuda13-pjrt"]),
        ("cupy", ["cupy-cuda11x"]),
    ],
)
def test_what_is_in_the_way_of_a_new_build(program, names):
    others = ("tensorflow-cpu", "tensorflow-gpu", "jax-cuda12-pjrt", "jax-cuda13-pjrt")
    wheels = ("cupy-cuda11x", "nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
    installed = tuple(Package(name, "1") for name in (*others, *wheels))
    wanted = Packages((program,), stack=("cuda", 12))
    assert in_the_way(installed, wanted, {program}) == [*names, "nvidia-cudnn-cu13"]


def test_only_builds_that_differ_in_their_suffix_are_pinned_exactly():
    assert exact("torchvision[video]==0.23.0") == "torchvision[video]===0.23.0"
    for line in ("torch==2.8.0+cpu", "torch==2.8.*", "torchmetrics==1.0", "jax==0.6.2", "-e ."):
        assert exact(line) == line
