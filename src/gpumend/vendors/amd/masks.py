"""ROCm's visibility variables, each as its own runtime reads it.

Each function takes the devices' UUIDs, in order, and gives the indexes of those left visible.
An entry that names nothing ends the list and keeps what came before it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpumend.diagnose.visibility import index_by_uuid

ROCR_MASK, HIP_MASK = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


def rocr_mask(value: str, uuids: Sequence[str | None]) -> list[int]:
    visible: list[int] = []
    for token in (token.strip().upper() for token in value.split(",")):
        if token.startswith("GPU-"):
            index = index_by_uuid(token, uuids) if 5 <= len(token) <= 20 else None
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


def hip_mask(value: str, uuids: Sequence[str | None]) -> list[int]:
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
