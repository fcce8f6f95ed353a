"""The installed copies of ZLUDA and LibTorch, and the folders that ZLUDA is staged in."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress

from gpumend import slashes
from gpumend.model import codec
from gpumend.model.environment import Staged
from gpumend.model.zluda import Contents, Runtime
from gpumend.probes.reader import Reader
from gpumend.zluda.interfaces import programs_on_zluda

FORMAT, VERSION = "gpumend-zluda", 1
RECORD = "gpumend-zluda.json"


def home(kind: str) -> str:
    import platformdirs

    return slashes.join(platformdirs.user_data_dir("gpumend", False), kind)


def sha256(path: str) -> str | None:
    digest = hashlib.sha256()
    with suppress(OSError), Reader().open(path) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest()
    return None


def dump(contents: Contents) -> bytes:
    return json.dumps(
        {"format": FORMAT, "schema": VERSION, **codec.encode(contents)}, indent=1
    ).encode()


def read_contents(folder: str) -> Contents | None:
    with suppress(ValueError, RecursionError):
        return codec.decode(Contents, json.loads(Reader().text(f"{folder}/{RECORD}") or ""))
    return None


def damaged(folder: str) -> list[str]:
    """Returns the files that are no longer as they were recorded."""
    contents = read_contents(folder)
    if contents is None:
        return [RECORD]
    return [file.name for file in contents.files if sha256(f"{folder}/{file.name}") != file.sha256]


def installed(kind: str) -> list[Runtime]:
    """Lists the installed copies of that kind. The one installed last comes first."""
    reader = Reader()
    records = sorted(reader.glob(home(kind), f"*/{RECORD}"), key=reader.modified, reverse=True)
    return [Runtime(os.path.basename(folder), folder) for folder in map(os.path.dirname, records)]


def read_staged(folder: str) -> Staged | None:
    contents = read_contents(folder)
    if contents is None:
        return None
    # A program that an earlier gpumend staged has no guard on record.
    parts = [p for p in programs_on_zluda().values() if folder.lower().endswith(f"/{p.dll_folder}")]
    needed = [name for part in parts for name in part.guard_files]
    unrecorded = [name for name in needed if all(file.name != name for file in contents.files)]
    return Staged(contents.id, (*damaged(folder), *unrecorded))
