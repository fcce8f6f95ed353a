"""The visibility variables, each with its own runtime's way of reading it.

Each function takes the devices' UUIDs, in order, and gives the indexes of those left visible.
In all three, an entry that names nothing ends the list and keeps what came before it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

Uuids = Sequence[str | None]


def _by_prefix(token: str, uuids: Uuids) -> int | None:
    matches = [i for i, uuid in enumerate(uuids) if uuid and uuid.upper().startswith(token.upper())]
    return matches[0] if len(matches) == 1 else None


def cuda_mask(value: str, uuids: Uuids) -> list[int] | None:
    """None where it takes the driver to tell: MIG instances, and UUIDs that were not read."""
    if value.startswith("MIG-") or (value.startswith("GPU-") and not all(uuids)):
        return None
    visible: list[int] = []
    for token in value.split(","):
        if value.startswith("GPU-"):
            index = _by_prefix(token, uuids) if token.startswith("GPU-") else None
        else:  # as strtoul reads it
            digits = re.match(r"\s*\+?([0-9]{1,9})", token)
            index = int(digits[1]) if digits else None
        if index is None or index >= len(uuids):
            break
        if index in visible:
            return []
        visible.append(index)
    return visible


def rocr_mask(value: str, uuids: Uuids) -> list[int]:
    visible: list[int] = []
    for token in (token.strip().upper() for token in value.split(",")):
        if token.startswith("GPU-"):
            index = _by_prefix(token, uuids) if 5 <= len(token) <= 20 else None
        else:
            index = _c_integer(token)
        if index is None or index >= len(uuids) or index in visible:
            break
        visible.append(index)
    return visible


def _c_integer(token: str) -> int | None:
    for pattern, base in (
        (r"\+?0X[0-9A-F]{1,8}", 16),
        (r"\+?0[0-7]{0,9}", 8),
        (r"\+?[1-9][0-9]{0,9}", 10),
    ):
        if re.fullmatch(pattern, token):
            return int(token, base)
    return None


def hip_mask(value: str, uuids: Uuids) -> list[int]:
    visible: list[int] = []
    for token in re.sub(r'^"(.*)"$', r"\1", value).split(","):
        if "GPU-" in token:
            index = next((i for i, uuid in enumerate(uuids) if uuid and token in uuid), None)
        else:
            index = int(token) if re.fullmatch(r"0|[1-9][0-9]{0,8}", token) else None
        if index is None or index >= len(uuids):
            break
        if index not in visible:
            visible.append(index)
    return visible
