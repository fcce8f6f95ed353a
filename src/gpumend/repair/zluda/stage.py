"""`zluda stage` and `zluda unstage`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial

from gpumend import slashes
from gpumend.binaries.device_code import read_code
from gpumend.diagnose import phrases
from gpumend.model.code import DeviceCode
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
from gpumend.zluda import copies, guard
from gpumend.zluda.rules import lacks_ptx
from gpumend.zluda.tables import REPLACED

_COMMAND = "zluda stage"
_TORCH = "Lib/site-packages/torch/lib"


def folder_of(program: str) -> str:
    """Where Windows will look: beside a program or, for a Python environment, in torch's folder."""
    path = program if os.path.exists(program) else next(iter(programs(program, os.environ)), None)
    if path is None:
        raise InputError(f"{program} does not exist")
    path = slashes.realpath(path)
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if path != folder and not os.path.basename(path).lower().startswith("python"):
        return folder
    for prefix in (folder, os.path.dirname(folder)):
        if os.path.isdir(f"{prefix}/{_TORCH}") and (
            prefix == folder or folder.endswith("/Scripts")
        ):
            return f"{prefix}/{_TORCH}"
    if any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "python.exe")):
        raise InputError(
            f"{program} is a Python without torch; gpumend run --zluda needs no staging"
        )
    return folder


def _wanted(runtime: Runtime, folder: str, with_cudnn: bool) -> list[str]:
    """torch loads every DLL in its folder, so it gets only the driver and those that it has."""
    present = set(map(str.lower, Reader().names(folder)))
    is_torch = "torch_cpu.dll" in present
    if is_torch and not any(name.startswith("torch_cuda") for name in present):
        raise InputError(f"the torch in {folder} is not a CUDA build, so ZLUDA cannot serve it")
    names = filter(REPLACED.fullmatch, Reader().names(runtime.folder))
    names = filter(lambda name: with_cudnn or not name.startswith("cudnn"), names)
    return [
        name for name in names if not is_torch or name.lower() in present or name.startswith("nv")
    ]


def _guard_files(folder: str, faults: Mapping[str, str]) -> dict[str, bytes]:
    """Only Python's torch can be guarded, and only where Python reads .pth files."""
    if folder.lower().endswith("/site-packages/torch/lib"):
        guard.require_site(slashes.normpath(f"{folder}/../../../.."))
        return guard.staged_files(faults)
    if folder.lower().endswith("/torch/lib"):
        raise InputError(
            f"the torch in {folder} is not in site-packages, so its fused attention would stay on "
            "and give wrong numbers; gpumend run --zluda needs no staging"
        )
    return {}


def _copies(
    runtime: Runtime, names: dict[str, str], guarding: dict[str, bytes], folder: str, new: str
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


def stage(program: str, runtime: Runtime, faults: Mapping[str, str], dialog: Dialog) -> bool:
    """`faults` are the paths of PyTorch that must be off here, with the reasons."""
    folder, journal = folder_of(program), Journal()
    if (
        slashes.realpath(folder)
        .lower()
        .startswith(slashes.realpath(os.environ["SYSTEMROOT"]).lower() + "/")
    ):
        raise InputError(f"{folder} is Windows' own, and gpumend does not change it")
    guarding, with_cudnn = _guard_files(folder, faults), "cudnn" not in faults
    with journal.locked(dialog.say):
        recover(journal, dialog, folder)
        # A file keeps the spelling that it has, so that it comes back with it.
        spelt = {name.lower(): name for name in Reader().names(folder)}
        names = {n: spelt.get(n.lower(), n) for n in _wanted(runtime, folder, with_cudnn)}
        now = copies.read_staged(folder)
        is_same = all(
            copies.sha256(f"{runtime.folder}/{n}") == copies.sha256(f"{folder}/{n}") for n in names
        )
        is_guarded = all(Reader().data(f"{folder}/{n}") == data for n, data in guarding.items())
        if now and now.runtime == runtime.id and is_same and is_guarded and not now.stale:
            dialog.say(f"ZLUDA {runtime.id} is staged in {folder} already.", "done")
            return True
        dialog.say(f"ZLUDA {runtime.id}, into {folder}", "stage")
        if added := [name for name in names if name.lower() not in spelt]:
            dialog.say(phrases.listed(added, 30), "add")
        if replaced := [own for own in names.values() if own.lower() in spelt]:
            dialog.say(f"{phrases.listed(replaced, 30)} (kept for unstage)", "replace")
        if guarding:
            dialog.say(f"{phrases.listed([*map(os.path.basename, guarding)])}, beside torch", "add")
            for note in guard.notes(faults, {}):
                dialog.say(note, "off")
        with Reader().guard(kernels := f"{folder}/torch_cuda.dll"):
            if lacks_ptx(DeviceCode(kernels, read_code(kernels))):
                dialog.say("This torch has no PTX, so none of its own kernels will run.", "careful")
        if not dialog.confirm("Stage them?"):
            return False
        transaction = Transaction(journal, dialog, _COMMAND, folder)
        try:
            with transaction.attempt():
                transaction.exchange(
                    f"Stage ZLUDA {runtime.id}",
                    partial(_copies, runtime, names, guarding, folder),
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
