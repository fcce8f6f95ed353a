"""Puts ZLUDA's DLLs where Windows finds them first, and takes them out again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial

from gpumend import slashes
from gpumend.diagnose import phrases
from gpumend.model.dialog import Dialog
from gpumend.model.errors import ChangeError, InputError
from gpumend.model.zluda import Contents, File, Runtime
from gpumend.probes.reader import Reader
from gpumend.probes.variables import programs
from gpumend.quoting import typed
from gpumend.repair import files
from gpumend.repair.journal.records import Journal
from gpumend.repair.journal.transaction import Sources, Transaction
from gpumend.repair.undo.commands import recover, take_back_record
from gpumend.zluda import copies
from gpumend.zluda.interfaces import Faults, Staging, programs_on_zluda
from gpumend.zluda.tables import REPLACED

_COMMAND = "zluda stage"


def folder_of(program: str) -> str:
    """Finds where Windows will look: beside a program, or in a package of an environment."""
    path = program if os.path.exists(program) else next(iter(programs(program, os.environ)), None)
    if path is None:
        raise InputError(f"{program} does not exist")
    path = slashes.realpath(path)
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if path != folder and not os.path.basename(path).lower().startswith("python"):
        return folder
    prefixes = [folder, os.path.dirname(folder)] if folder.endswith("/Scripts") else [folder]
    stageable = {name: part for name, part in programs_on_zluda().items() if part.dll_folder}
    for prefix in prefixes:
        for part in stageable.values():
            if os.path.isdir(dlls := f"{prefix}/Lib/site-packages/{part.dll_folder}"):
                return dlls
    if any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "python.exe")):
        raise InputError(
            f"{program} is a Python without {' or '.join(stageable)}; gpumend run --zluda needs no "
            "staging"
        )
    return folder


def _staging(runtime: Runtime, folder: str, faults: Faults) -> Staging:
    dlls = [name for name in Reader().names(runtime.folder) if re.fullmatch(REPLACED, name)]
    if "cudnn" in faults:
        dlls = [name for name in dlls if not name.startswith("cudnn")]
    staging = Staging(tuple(dlls), {})
    for part in programs_on_zluda().values():
        staging = part.adapt(staging, folder, faults)
    return staging


def _is_staged(runtime: Runtime, staging: Staging, folder: str) -> bool:
    now = copies.read_staged(folder)
    if now is None or now.runtime != runtime.id or now.stale:
        return False
    is_guarded = all(Reader().data(f"{folder}/{n}") == data for n, data in staging.guard.items())
    return is_guarded and all(
        copies.sha256(f"{runtime.folder}/{name}") == copies.sha256(f"{folder}/{name}")
        for name in staging.dlls
    )


def _show(staging: Staging, spelt: Mapping[str, str], dialog: Dialog) -> None:
    if added := [name for name in staging.dlls if name.lower() not in spelt]:
        dialog.say(phrases.listed(added, 30), "add")
    if replaced := [spelt[name.lower()] for name in staging.dlls if name.lower() in spelt]:
        dialog.say(f"{phrases.listed(replaced, 30)} (kept for unstage)", "replace")
    if guard := [os.path.basename(path) for path in staging.guard]:
        dialog.say(f"{phrases.listed(guard)}, beside {staging.guarded}", "add")
    for note in staging.notes:
        dialog.say(note, "off")
    for caution in staging.cautions:
        dialog.say(caution, "careful")


def _copies(
    runtime: Runtime, names: dict[str, str], guarding: Mapping[str, bytes], folder: str, new: str
) -> Sources:
    # The guard comes first, so that a run that is cut off never leaves the DLLs without it.
    sources = {name: f"{new}/{os.path.basename(name)}" for name in (*guarding, *names.values())}
    for name, content in guarding.items():
        files.write(sources[name], content)
    for name, own in names.items():
        files.copy(f"{runtime.folder}/{name}", sources[own])
    hashed = tuple(File(name, copies.sha256(path) or "") for name, path in sources.items())
    sources[copies.RECORD] = f"{new}/{copies.RECORD}"
    files.write(sources[copies.RECORD], copies.dump(Contents(runtime.id, hashed)))
    return {slashes.abspath(f"{folder}/{name}"): path for name, path in sources.items()}


def stage(program: str, runtime: Runtime, faults: Faults, dialog: Dialog) -> bool:
    """Stages ZLUDA for a program or an environment. It returns False if the user declines."""
    folder, journal = folder_of(program), Journal()
    windows = slashes.realpath(os.environ["SYSTEMROOT"]).lower()
    if slashes.realpath(folder).lower().startswith(f"{windows}/"):
        raise InputError(f"{folder} is Windows' own, and gpumend does not change it")
    with journal.locked(dialog.say):
        recover(journal, dialog, folder)
        staging = _staging(runtime, folder, faults)
        if _is_staged(runtime, staging, folder):
            dialog.say(f"ZLUDA {runtime.id} is staged in {folder} already.", "done")
            return True
        # A file keeps the spelling that it has, so that it comes back with it.
        spelt = {name.lower(): name for name in Reader().names(folder)}
        names = {name: spelt.get(name.lower(), name) for name in staging.dlls}
        dialog.say(f"ZLUDA {runtime.id}, into {folder}", "stage")
        _show(staging, spelt, dialog)
        if not dialog.confirm("Stage them?"):
            return False
        transaction = Transaction(journal, dialog, _COMMAND, folder)
        try:
            with transaction.attempt():
                transaction.exchange(
                    f"Stage ZLUDA {runtime.id}",
                    partial(_copies, runtime, names, staging.guard, folder),
                    separable=True,
                )
        except ChangeError as error:
            raise ChangeError(f"{error}. The folder is as it was") from error
    dialog.say(f"{len(names)} DLLs are staged.", "done")
    dialog.say(
        "Start it with gpumend run --zluda -- COMMAND, which also sets HIP's variables.", "next"
    )
    dialog.say(typed(("gpumend", "zluda", "unstage", program)), "undo")
    return True


def unstage(program: str, dialog: Dialog) -> bool:
    folder, journal = folder_of(program), Journal()
    with journal.locked(dialog.say):
        records = [
            record
            for record in reversed(journal.records())
            if record.command == _COMMAND and record.state != "undone"
            if (record.python or "").lower() == folder.lower()
        ]
        if not records and copies.read_staged(folder):
            raise ChangeError(
                f"{folder} was staged by another user, or its backups have been pruned"
            )
        if not records:
            dialog.say(f"Nothing is staged in {folder}.")
        return all(take_back_record(journal, record, dialog) for record in records)
