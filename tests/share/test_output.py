"""The files that the user names: protected ones, and what an existing one keeps."""

import os
import subprocess
import sys

import pytest

from gpumend import api
from gpumend.model.errors import InputError
from gpumend.output_file import write_text
from tests.conftest import GPUMEND, lacking, run


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old").write_text("precious")
    return path


@pytest.mark.parametrize(
    "command",
    [
        "snapshot -o",
        "report -o",
        "verify -o",
        "bench -o",
        "stress --device cpu --duration 1h -o",
        "zluda check -o",
        "monitor --count 1 --log",
    ],
)
def test_a_protected_file_is_refused(old, command):
    old.chmod(0o400)
    done = run(GPUMEND, *command.split(), old, check=False, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is write-protected" in " ".join(done.stderr.split())
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("precious", 0o400)


def test_the_api_refuses_it_through_a_link_before_it_examines_anything(old, tmp_path):
    old.chmod(0o444)
    (link := tmp_path / "link").symlink_to(old)
    with pytest.raises(InputError, match="write-protected"):
        api.snapshot(link, python=tmp_path / "absent")


@pytest.mark.parametrize("text", ["short", "longer than what was there"])
@pytest.mark.parametrize("has", ["nothing", "hard link", "attribute"])
def test_only_the_content_changes(old, tmp_path, has, text):
    def traits():
        status = old.stat()
        return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, os.listxattr(old)

    old.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(old, 1234, 5678)
    (link := tmp_path / "link").symlink_to(old)
    if has == "hard link":
        os.link(old, tmp_path / "other")
    if has == "attribute":
        try:
            os.setxattr(old, "user.note", b"mine")
        except OSError:
            lacking("needs extended attributes")
    before = traits(), set(tmp_path.iterdir())
    write_text(text, str(link))
    assert (traits(), set(tmp_path.iterdir())) == before
    assert {path.read_text() for path in tmp_path.iterdir()} == {text}
    assert link.is_symlink()


def test_no_copy_is_ever_more_readable(old, tmp_path, monkeypatch):
    old.chmod(0o600)
    modes = []
    for name in ("fchown", "fsync"):  # its first step, and its last
        monkeypatch.setattr(
            os, name, lambda *_: modes.extend(p.stat().st_mode for p in tmp_path.iterdir())
        )
    write_text("secret", str(old))
    assert [mode & 0o777 for mode in modes] == [0o600] * 4


@pytest.mark.parametrize("size", [8, 3000])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_failure_leaves_the_old_file_whole(old, tmp_path, is_linked, size):
    old.write_text("o" * size)
    if is_linked:
        os.link(old, tmp_path / "other")
    before = set(tmp_path.iterdir())
    code = f"""
import resource
from gpumend.output_file import InputError, write_text
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    write_text("n" * 2000, {str(old)!r})
except InputError as error:
    print(error)"""
    assert "File too large" in run(sys.executable, "-c", code).stdout
    assert (old.read_text(), set(tmp_path.iterdir())) == ("o" * size, before)


def test_the_file_that_the_shell_is_adding_to_is_not_replaced(old):
    code = "from gpumend.output_file import write_text; write_text(' more', '/dev/stdout')"
    with old.open("a") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert old.read_text() == "precious more"
