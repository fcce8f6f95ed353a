"""Writes the files that the user names. An existing one changes in its content alone."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from contextlib import suppress

from gpumend import owners
from gpumend.model.errors import InputError

# These names stand for what the shell has opened, which may be a file that it is adding to.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_FS_IOC_GETFLAGS = 0x80086601


def require_writable(path: str, *, to_append: bool = False) -> None:
    """Raises InputError unless the file may be written. Call it before any long work.

    It changes nothing. `-` is the standard output.
    """
    if path == "-" and not to_append:
        return
    try:
        obstacle = _obstacle(path, to_append)
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise InputError(f"cannot write {path}: {obstacle}")


def _obstacle(path: str, to_append: bool) -> str | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        folder = os.path.dirname(os.path.realpath(path))
        if not os.path.basename(path) or not os.path.isdir(folder):
            raise
        return None if os.access(folder, os.W_OK | os.X_OK) else "its folder is write-protected"
    if stat.S_ISDIR(mode):
        return os.strerror(errno.EISDIR)
    if not stat.S_ISREG(mode):
        return None
    if not mode & stat.S_IWUSR:  # the system would let root write it
        return "it is write-protected; make it writable, or give another name"
    os.close(os.open(path, os.O_WRONLY | (os.O_APPEND if to_append else 0)))
    return None


def write_text(text: str, path: str) -> None:
    """`-` is the standard output. A failure leaves any earlier file as it was."""
    if path == "-":
        sys.stdout.write(text)
        return
    require_writable(path)
    data = text.replace("\n", os.linesep).encode()
    try:
        if path.startswith(_DESCRIPTORS) or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as stream:
                stream.write(data)
        elif not _replace(target := os.path.realpath(path), data):
            _overwrite(target, data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _traits(descriptor: int) -> object:
    """Reads all that a file has beside its content and its times."""
    import fcntl

    status, flags, attributes = os.fstat(descriptor), b"", {}
    with suppress(OSError):  # not every file system has them
        flags = fcntl.ioctl(descriptor, _FS_IOC_GETFLAGS, bytes(8))
    with suppress(OSError):
        attributes = dict.fromkeys(os.listxattr(descriptor), b"")
    attributes = {name: os.getxattr(descriptor, name) for name in attributes}
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, flags, attributes


def _make_alike(descriptor: int, target: str) -> bool:
    """Gives an empty file the owner and mode of `target`, and says whether it is now its equal."""
    original = os.open(target, os.O_WRONLY)
    try:
        status = os.fstat(original)
        os.fchown(descriptor, status.st_uid, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        return _traits(descriptor) == _traits(original)
    except OSError:
        return False
    finally:
        os.close(original)


def _replace(target: str, data: bytes) -> bool:
    """Puts a new file in place in one step. False where it could not be the old one's equal."""
    exists = os.path.exists(target)
    if exists and sys.platform != "linux":
        return False
    scratch = os.path.join(os.path.dirname(target), f".gpumend-{os.urandom(6).hex()}.tmp")
    if os.name == "nt":  # Wine keeps a file hidden that once began with a dot
        scratch = f"{target}.{os.urandom(6).hex()}.tmp"
    mode = 0o600 if exists else 0o666
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if exists and not _make_alike(file.fileno(), target):
                return False
            if not exists:
                owners.adopt(scratch)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    except OSError as error:
        # Its folder is protected, or it is mounted by itself, as in a container.
        if exists and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
            return False
        raise
    finally:
        with suppress(OSError):
            os.unlink(scratch)
    return True


def _write_at(file: io.FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    while data:
        data = data[file.write(data) :]


def _overwrite(target: str, data: bytes) -> None:
    """Writes into the file itself, and puts the old bytes back if that fails."""
    with io.FileIO(target, "r+") as file:
        size, old = os.fstat(file.fileno()).st_size, file.read(len(data))
        try:
            # What is beyond the old end comes first, so that a full disk shows before any loss.
            _write_at(file, len(old), data[len(old) :])
            os.fsync(file.fileno())
            _write_at(file, 0, data[: len(old)])
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(size)
            _write_at(file, 0, old)
            raise
        file.truncate(len(data))
