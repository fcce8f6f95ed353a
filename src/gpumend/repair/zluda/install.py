"""Installs ZLUDA, and what goes with it, for this user."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import platformdirs

from gpumend import slashes
from gpumend.diagnose import phrases
from gpumend.model.dialog import Dialog
from gpumend.model.errors import ChangeError, InputError
from gpumend.model.facts import Facts
from gpumend.model.zluda import Archive, Contents
from gpumend.repair import files
from gpumend.repair.journal.records import Journal
from gpumend.repair.journal.transaction import Sources, Transaction
from gpumend.repair.undo.commands import recover
from gpumend.repair.zluda.download import download
from gpumend.repair.zluda.runtimes import PLATFORM, SYSTEM
from gpumend.repair.zluda.unpack import unpack
from gpumend.zluda import copies, machine
from gpumend.zluda import tables as zluda

_TITLES = {"zluda": "ZLUDA", "libtorch": "LibTorch"}


def _is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def archive_for(kind: str, release: str | None, place: str | None, sha256: str | None) -> Archive:
    """Picks the archive to install. A file of the user's needs a hash, unless it is pinned."""
    pins, flag = zluda.archives(kind, SYSTEM), "--" if kind == "zluda" else f"--{kind}-"
    sha256 = sha256 and sha256.strip().lower()
    if sha256 and not (place and re.fullmatch("[0-9a-f]{64}", sha256)):
        raise InputError(f"{flag}sha256 takes 64 hexadecimal digits, and goes with {flag}archive")
    if place is None:
        if pin := next((pin for pin in pins if release in (None, pin.id)), None):
            return pin
        known = ", ".join(pin.id for pin in pins) or "none"
        raise InputError(
            f"that {_TITLES[kind]} is not pinned here (pinned: {known}); use {flag}archive"
        )
    if not _is_url(place) and not os.path.isfile(place):
        raise InputError(f"{flag}archive: {place} is not a file")
    digest = sha256 or (None if _is_url(place) else copies.sha256(place))
    if pin := next((pin for pin in pins if pin.sha256 == digest), None):
        return replace(pin, place=place)
    if not sha256:
        raise InputError(f"{flag}archive is not one of the pinned ones, so it needs {flag}sha256")
    if release and not re.fullmatch(r"\w[\w.+-]{0,38}\w", release, re.ASCII):
        raise InputError(
            "--runtime names a folder here: use 2 to 40 letters, digits, dots and dashes"
        )
    return Archive(kind, release or sha256[:12], place, sha256)


def warn(facts: Facts, dialog: Dialog) -> None:
    """Tells what ZLUDA still needs on this machine."""
    situation = machine.amd_side(facts)
    found = machine.install_warnings(situation)
    for finding in found:
        dialog.finding(finding)
        for line in finding.evidence:
            dialog.say(line)
        for step in finding.steps:
            dialog.step(step)
    for text in machine.card_tiers(situation, found):
        dialog.say(text, "card")


def _folder(archive: Archive) -> str:
    return f"{copies.home(archive.kind)}/{archive.id}"


def _download_of(archive: Archive) -> str:
    return slashes.join(platformdirs.user_cache_dir("gpumend", False), "downloads", archive.sha256)


def _is_needed(archive: Archive, dialog: Dialog) -> bool:
    folder, title = _folder(archive), f"{_TITLES[archive.kind]} {archive.id}"
    if not os.path.lexists(folder):
        size = f" ({phrases.size(archive.size)})" if archive.size else ""
        dialog.say(f"{title}, into {folder}", "install")
        dialog.say(f"{archive.place}{size}", "from")
        return True
    contents = copies.read_contents(folder)
    if contents and contents.archive_sha256 != archive.sha256:
        raise InputError(
            f"{title} is installed from another archive; give this one another --runtime"
        )
    if lost := copies.damaged(folder):
        dialog.say(f"{title}: {phrases.listed(lost, 4)}", "restore")
    else:
        dialog.say(f"{title} is installed, and whole.", "done")
    return bool(lost)


def _fill(archive: Archive, progress: Callable[[str], None], folder: str) -> None:
    path, title = archive.place, _TITLES[archive.kind]
    if _is_url(path):

        def tell(done: int, total: int | None) -> None:
            whole = f" of {phrases.size(total)} ({done / total:.0%})" if total else ""
            progress(f"downloading {title}: {phrases.size(done)}{whole}")

        path = _download_of(archive)
        download(archive.place, archive.sha256, path, tell)
    elif (found := copies.sha256(path)) != archive.sha256:
        raise ChangeError(f"{path} has the SHA-256 {found}, not {archive.sha256}")
    progress(f"unpacking {title}")
    unpacked = unpack(path, folder)
    mark = PLATFORM.marks[archive.kind]
    if not os.path.isfile(f"{folder}/{mark}"):
        raise ChangeError(f"it has no {mark}, so it is not {title} for this system")
    record = copies.dump(Contents(archive.id, tuple(unpacked), archive.sha256))
    files.write(f"{folder}/{copies.RECORD}", record)


def _restoring(folder: str, fill: Callable[[str], None], fresh: str) -> Sources:
    fill(fresh)
    return {folder + path[len(fresh) :]: path for path in files.walk(fresh)}


def install(archives: Sequence[Archive], dialog: Dialog, progress: Callable[[str], None]) -> bool:
    journal = Journal()
    with journal.locked(dialog.say):
        recover(journal, dialog)
        needed = [archive for archive in archives if _is_needed(archive, dialog)]
        if needed and not dialog.confirm("Install?"):
            return False
        transaction = Transaction(journal, dialog, "zluda install", None)
        for archive in needed:
            folder, title = _folder(archive), f"{_TITLES[archive.kind]} {archive.id}"
            fill = partial(_fill, archive, progress)
            try:
                with transaction.attempt():
                    if os.path.lexists(folder):
                        transaction.exchange(f"Restore {title}", partial(_restoring, folder, fill))
                    else:
                        transaction.place(f"Install {title}", folder, fill)
            except ChangeError as error:
                raise ChangeError(f"{title} is not installed: {error}") from error
            files.remove(_download_of(archive))
            dialog.say(f"{title} is installed.", "done")
    dialog.say("Finding a card proves nothing. To test it: gpumend zluda check", "next")
    if needed:
        dialog.say("`gpumend undo` takes this install back.", "undo")
    return True
