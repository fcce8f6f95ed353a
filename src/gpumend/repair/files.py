"""Operations on one file, each of which leaves it whole wherever it is cut off."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from gpumend import owners, slashes

FOLDER = "folder"
_HASHED = 1 << 20  # larger files are libraries, and are known by size and time


def fingerprint(path: str) -> str | None:
    """Returns a text that changes when the file's content or mode does, or None for no file."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(status.st_mode):
        return FOLDER if stat.S_ISDIR(status.st_mode) else "special"
    # Windows makes up the right to execute from a file's name.
    mode = status.st_mode & ~0o111 if os.name == "nt" else status.st_mode
    if status.st_size > _HASHED:
        return f"{mode:o} {status.st_size} {int(status.st_mtime)}"
    with open(path, "rb") as file:
        return f"{mode:o} {hashlib.sha256(file.read()).hexdigest()}"


def content_of(fingerprint: str | None) -> str | None:
    """Drops a fingerprint's mode and time, which copying a journal may have changed."""
    if fingerprint and fingerprint[0].isdigit():
        return fingerprint.split()[1]
    return fingerprint


def mode_of(fingerprint: str) -> int | None:
    return stat.S_IMODE(int(fingerprint.split()[0], 8)) if fingerprint[0].isdigit() else None


def why_protected(path: str) -> str | None:
    """Says why gpumend will not edit a file of the user's, if it will not."""
    status = os.stat(path)
    if not status.st_mode & 0o200:
        return "it is read-only"
    is_writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)
    if path.startswith("/etc/") or not is_writable:
        return "it is not yours"
    return "it has other hard links" if status.st_nlink > 1 else None


def make_folders(path: str, mode: int = 0o777) -> None:
    """Makes a folder and those above it. `mode` is for the last of them alone."""
    if os.path.isdir(path):
        return
    make_folders(os.path.dirname(path))
    os.makedirs(path, mode, exist_ok=True)
    owners.adopt(path)


def give_tree(folder: str, owner: owners.Owner | None) -> None:
    """Gives a folder that gpumend has filled, and all that is in it, to `owner`."""
    if owner is None:
        return
    for path in filter(owners.is_shared, walk(folder)):
        copy(path, path)
    for parent, folders, names in os.walk(folder):
        for name in (".", *folders, *names):
            owners.give(f"{parent}/{name}", owner)


def unfinished(path: str) -> str:
    """Names the file that is written before it replaces `path`. No *.sh or *.conf matches it."""
    folder, name = os.path.split(path)
    # Wine keeps a file hidden that once began with a dot, and Python skips a hidden .pth file.
    dot = "" if os.name == "nt" else "."
    return slashes.join(folder, f"{dot}{name[:50]}.gpumend-new")


def remove(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        _unprotect(path)
        os.unlink(path)


def _unprotect(path: str) -> None:
    """Windows neither removes nor replaces a read-only file."""
    if os.name == "nt" and os.path.isfile(path) and not os.access(path, os.W_OK):
        os.chmod(path, stat.S_IWRITE)


def in_use(paths: Iterable[str]) -> list[str]:
    """Says which of the files are locked. Only Windows locks those of a running program."""
    if os.name != "nt":
        return []
    from gpumend.win32 import is_in_use

    return [f"{path} is in use; close the program that has it" for path in paths if is_in_use(path)]


def _flush(path: str) -> None:
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some file systems cannot, for a folder
                raise
        finally:
            os.close(descriptor)


def _take_attributes(source: str, target: str) -> None:
    status = os.lstat(source)
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(target, status.st_uid, status.st_gid, follow_symlinks=False)
    shutil.copystat(source, target, follow_symlinks=False)


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes, like: str | None = None) -> None:
    """Writes a file in one step, with the owner, mode and attributes of the file `like`."""
    temporary = unfinished(path)
    try:
        remove(temporary)
        with open(temporary, "xb") as file:
            if like:
                _take_attributes(like, temporary)
            else:
                owners.adopt(temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        rename(temporary, path)
    finally:
        remove(temporary)
    _flush(os.path.dirname(path))


def copy(source: str, target: str) -> None:
    temporary = unfinished(target)
    try:
        remove(temporary)
        shutil.copy2(source, temporary, follow_symlinks=False)
        _take_attributes(source, temporary)
        if not os.path.islink(temporary):
            _flush(temporary)
        _unprotect(target)
        rename(temporary, target)
    finally:
        remove(temporary)


def keep(source: str, target: str) -> None:
    """Gives the file a second name or, where that cannot be, copies it."""
    if os.name == "nt":  # where both names would be locked, or made writable, together
        copy(source, target)
        return
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        copy(source, target)


def move(source: str, target: str) -> None:
    """Moves a file. On Windows it is copied, so that it takes the rights of its new folder."""
    try:
        if os.name != "nt":
            return os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    copy(source, target)
    return remove(source)


def rename(source: str, target: str) -> None:
    """On Windows it waits a little, since an antivirus holds new files while it reads them."""
    if os.name == "nt":
        for pause in (0.1, 0.2, 0.5, 1, 2, 4):
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(pause)
    return os.replace(source, target)


def walk(folder: str) -> list[str]:
    """Lists every file and link below a folder."""
    found = []
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(slashes.join(parent, name))]
        found += [slashes.join(parent, name) for name in (*names, *links)]
    return sorted(found)


def nearest(path: str) -> str:
    """Returns the path itself, or the first folder above it that exists."""
    while not os.path.lexists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path


def remove_tree(folder: str, *, quietly: bool = False) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder, ignore_errors=quietly)
