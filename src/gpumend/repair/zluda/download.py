"""Fetches one file whose hash is known. A cut download is kept, and goes on where it stopped."""

from __future__ import annotations

import http.client
import os
import time
import urllib.error
import urllib.request
from collections.abc import Callable

from gpumend import owners
from gpumend.model.errors import ChangeError
from gpumend.model.product import VERSION
from gpumend.repair import files
from gpumend.zluda.copies import sha256

MAX_BYTES = 16 << 30
_TRIES, _SILENCE = 5, 30.0  # tries that bring nothing new; seconds
_WORTH_A_RETRY = (408, 425, 429, 500, 502, 503, 504)
Progress = Callable[[int, int | None], None]


class _Interrupted(Exception):
    """The network's fault, not the disk's."""


def download(url: str, expected: str, path: str, progress: Progress) -> None:
    files.make_folders(os.path.dirname(path))
    was_resumed = os.path.exists(path)
    _with_retries(url, path, progress)
    if (found := sha256(path)) == expected:
        return None
    files.remove(path)
    if was_resumed:  # the earlier part may be the bad one
        return download(url, expected, path, progress)
    raise ChangeError(f"{url} has the SHA-256 {found}, not {expected}")


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _with_retries(url: str, path: str, progress: Progress) -> None:
    failures, most = 0, _size(path)
    while True:
        try:
            return _attempt(url, path, progress)
        except _Interrupted as error:
            failures = 0 if _size(path) > most else failures + 1
            most = max(most, _size(path))
            if failures >= _TRIES:
                kept = "; the same command goes on where this stopped" if most else ""
                raise ChangeError(f"{url} could not be downloaded ({error}){kept}") from error
            time.sleep(0.125 * 2**failures)
        except OSError:  # a full disk, which the part should not keep full
            files.remove(path)
            raise


def _attempt(url: str, path: str, progress: Progress) -> None:
    done = _size(path)
    headers = {"User-Agent": f"gpumend/{VERSION}"}
    if done:
        headers["Range"] = f"bytes={done}-"
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, None, headers), timeout=_SILENCE
        )
    except urllib.error.HTTPError as error:
        if error.code == 416 and done:  # there is nothing beyond what we have
            return
        if error.code in _WORTH_A_RETRY:
            raise _Interrupted(f"HTTP {error.code}") from error
        raise ChangeError(f"{url} could not be downloaded (HTTP {error.code})") from error
    except ValueError as error:
        raise ChangeError(f"{url} is not an address ({error})") from error
    except (OSError, http.client.HTTPException) as error:
        raise _Interrupted(getattr(error, "reason", error)) from error
    done = done if response.status == 206 else 0
    total = None if response.length is None else done + response.length
    with response, open(path, "ab" if done else "wb") as file:
        owners.adopt(path)
        while True:
            if max(done, total or 0) > MAX_BYTES:
                raise ChangeError(f"{url} is larger than {MAX_BYTES >> 30} GiB")
            try:
                chunk = response.read1(1 << 20)
            except (OSError, http.client.HTTPException) as error:
                raise _Interrupted(error) from error
            if not chunk:
                break
            done += file.write(chunk)
            progress(done, total)
    if done < (total or 0):
        raise _Interrupted(f"it was cut off at {done:,} of {total:,} bytes")
