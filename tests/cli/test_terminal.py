"""What every command owes a terminal: help, completion, colour, width, pipes and Ctrl-C."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import click
import pytest

from gpumend.cli.main import cli
from gpumend.share.file import examples
from tests.conftest import GPUMEND, ROOT, program, run

EXAMPLES = examples()
PRINTING = [
    ["check", "--example", "gtx1080"],
    ["explain", "driver.too-old"],
    ["plan", "torch", "--gpu", "1080ti", "--offline"],
    ["diff", EXAMPLES["healthy"], EXAMPLES["gtx1080"]],
    ["fleet", os.path.dirname(EXAMPLES["healthy"])],
    ["inspect", "/bin/sh", "--gpu", "sm_86"],
]


def commands(group=cli):
    for name in group.list_commands(None):
        yield (command := group.get_command(None, name))
        yield from commands(command) if isinstance(command, click.Group) else ()


def parse(line):
    """As click would, without running it."""
    typed = re.sub(r'.*"\$\((.*)\)"', r"\1", line).partition("gpumend")[2]
    words = shlex.split(typed.partition(" | ")[0], comments=True)
    command, context = cli, None
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(context, words.pop(0))
        assert command, line
    if command is not cli:
        command.make_context("gpumend", words)


@pytest.mark.parametrize("command", [cli, *commands()], ids=lambda command: command.name)
def test_the_help_has_an_example_that_parses(command):
    lines = [
        line for line in command.help.partition("Example")[2].splitlines() if "gpumend" in line
    ]
    assert lines
    for line in lines:
        parse(line)


def test_the_commands_in_the_documents_parse():
    text = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    blocks = "".join(re.findall(r"(?s)```(?:sh|powershell)\n(.*?)```", text))
    lines = re.findall(r"(?m)^ *gpumend\b.*", blocks)
    assert len(lines) > 40
    for line in lines:
        parse(line)


def on_terminal(words, **variables):
    ours, theirs = os.openpty()
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm", **variables}
    with subprocess.Popen([GPUMEND, *words], stdout=theirs, env=env):
        os.close(theirs)
        said = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                said += chunk
    os.close(ours)
    return said.decode()


@pytest.mark.parametrize("words", PRINTING, ids=lambda words: words[0])
def test_colour_width_and_a_closed_pipe(words):
    assert "\x1b[" in on_terminal(words)
    narrow = on_terminal(words, NO_COLOR="1", COLUMNS="50")
    assert "\x1b" not in narrow
    # Commands and paths are never broken.
    assert [
        x for x in narrow.splitlines() if len(x) > 50 and not re.search("/|gpumend |pip |sudo ", x)
    ] == []
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([GPUMEND, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.stderr, done.returncode) == (b"", 141)


def test_ctrl_c():
    pipe = subprocess.PIPE
    with subprocess.Popen([GPUMEND, "explain"], stdin=pipe, stderr=pipe) as child:
        child.stdin.write(b"a line of a log\n" * 20_000)  # more than a pipe holds, so it is reading
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        assert (child.communicate()[1].strip(), child.returncode) == (b"", 130)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("mon", "monitor"),
        ("zluda un", "unstage"),
        ("check --exa", "--example"),
        ("check --example gt", "gtx1080"),
        ("fix gpu.hid", "gpu.hidden"),
        ("explain driver.too", "driver.too-old"),
        ("explain REA", "README.md"),
        ("inspect REA", "README.md"),
        ("check --from REA", "README.md"),
    ],
)
def test_completion(typed, offered):
    path = f"{os.path.dirname(GPUMEND)}:{os.environ['PATH']}"
    line = f"_GPUMEND_COMPLETE=fish_source gpumend | source; complete -C 'gpumend {typed}'"
    done = run(
        program("fish"), "--no-config", "-c", line, cwd=ROOT, env={**os.environ, "PATH": path}
    )
    assert [row.split("\t")[0] for row in done.stdout.splitlines()] == [offered]


def test_bash_completes_and_zsh_takes_its_script():
    load = f'PATH={os.path.dirname(GPUMEND)}:$PATH; eval "$(_GPUMEND_COMPLETE=%s_source gpumend)"; '
    ask = "COMP_WORDS=(gpumend ver) COMP_CWORD=1; _gpumend_completion gpumend; echo $COMPREPLY"
    assert run("bash", "-c", load % "bash" + ask).stdout == "verify\n"
    start = "autoload -U compinit; compinit -Du; "
    said = run(program("zsh"), "-fc", start + load % "zsh" + "echo $_comps[gpumend]").stdout
    assert said == "_gpumend_completion\n"
