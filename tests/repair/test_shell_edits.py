"""Edits of shell files, with bash as the judge of what they then do."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumend.repair.variables.shell_edits import take_out
from tests.conftest import program, run

PATH = "LD_LIBRARY_PATH"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("CUDA", "/cuda")

    def edit(text, name, entry=None, file=".bashrc"):
        (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        edits = take_out(name, entry, None, only_tell=False, pending={})
        return edits.contents.get(str(path), text.encode()).decode(), edits.remarks

    return edit


def value(text, name, **variables):
    env = {"CUDA": "/cuda", "HOME": os.environ["HOME"], **variables}
    return run("/bin/bash", "-ec", f'{text}\necho "${{{name}-unset}}"', env=env).stdout.strip()


@pytest.mark.parametrize(
    ("line", "after"),
    [
        ("export LD_LIBRARY_PATH=/cuda/stubs", "/old"),
        ('export LD_LIBRARY_PATH="/cuda/stubs:$LD_LIBRARY_PATH"', "/old"),
        ("export LD_LIBRARY_PATH=/a:$CUDA/stubs/:$LD_LIBRARY_PATH # mine", "/a:/old"),
        (
            "export LD_LIBRARY_PATH=${CUDA}/stubs:/a${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}",
            "/a:/old",
        ),
        ("LD_LIBRARY_PATH='/cuda/stubs2:/cuda/stubs'; export LD_LIBRARY_PATH", "/cuda/stubs2"),
    ],
)
def test_one_entry_goes(edit, line, after):
    assert value(edit(line, PATH, "/cuda/stubs")[0], PATH, LD_LIBRARY_PATH="/old") == after


@pytest.mark.parametrize(
    "text",
    [
        "export CUDA_VISIBLE_DEVICES=3 TOKEN=x",
        "[ -n x ] && export CUDA_VISIBLE_DEVICES=3",
        "true &&\n  export CUDA_VISIBLE_DEVICES=3",
        "CUDA_VISIBLE_DEVICES=3 python serve.py",
        "export CUDA_VISIBLE_DEVICES=0",
        "cat <<END\nexport CUDA_VISIBLE_DEVICES=3\nEND",
        "on_three() {\n  export CUDA_VISIBLE_DEVICES=3\n}",
        "gpu::off() { # for ${USER}\nexport CUDA_VISIBLE_DEVICES=3\n}",
        "alias off='\nexport CUDA_VISIBLE_DEVICES=3\n'",
        "if [ $(hostname) = login ]; then\nexport CUDA_VISIBLE_DEVICES=3\nfi",
        "if\nexport CUDA_VISIBLE_DEVICES=3\nthen :; fi",
        "# export CUDA_VISIBLE_DEVICES=3",
    ],
)
def test_a_line_that_does_more_or_other_is_left(edit, text):
    assert edit(text, "CUDA_VISIBLE_DEVICES")[0] == text


def test_sourced_files_and_fish(edit, tmp_path):
    (tmp_path / ".bashrc").write_text('[ -f ~/gpu.sh ] && . "$HOME/gpu.sh"\n')
    assert edit("export CUDA_VISIBLE_DEVICES=3", "CUDA_VISIBLE_DEVICES", file="gpu.sh")[0][0] == "#"
    (tmp_path / ".bashrc").write_text("off() { . ~/gpu.sh; }\n")
    assert edit("export CUDA_VISIBLE_DEVICES=3", "CUDA_VISIBLE_DEVICES", file="gpu.sh")[0][0] == "e"
    program("fish")
    fish = edit(
        "set -gx LD_LIBRARY_PATH /a /cuda/stubs", PATH, "/cuda/stubs", ".config/fish/config.fish"
    )
    assert fish[0] == "set -gx LD_LIBRARY_PATH /a"


LINES = ["export CUDA_VISIBLE_DEVICES=3", "  CUDA_VISIBLE_DEVICES='3'", "A=1", "true && B=2"]
FRAMES = [
    "{}",
    "if true; then\n{}\n:\nfi",
    "if true; then\n{}\nA=1\nfi",
    "for x in 1; do\n{}\ndone",
]


@given(st.lists(st.tuples(st.sampled_from(FRAMES), st.sampled_from(LINES)), max_size=4))
def test_nothing_else_changes(edit, parts):
    text = "\n".join(frame.format(line) for frame, line in parts)
    edited = edit(text, "CUDA_VISIBLE_DEVICES")[0]
    in_block = any("CUDA" in line and frame != "{}" for frame, line in parts)
    assert value(edited, "CUDA_VISIBLE_DEVICES") == ("3" if in_block else "unset")
    assert [value(edited, name) for name in "AB"] == [value(text, name) for name in "AB"]
