"""Reads a release's metadata from a package index, without downloading a wheel."""

from __future__ import annotations

import http.client
import io
import re
import zipfile
import zlib
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, urlopen

from gpumend.model import credentials, requirements
from gpumend.model.releases import Published
from gpumend.model.versions import dotted, release

DEFAULT_INDEX = "https://pypi.org/simple"
_TIMEOUT = 15
_INVALID = "its address, or its proxy's, is not valid"
_MAX_BYTES = 32 << 20  # of a page, of a wheel's directory, and of its metadata
_SHARED = re.compile(
    r"numpy|ml-dtypes|protobuf|torch|cuda-toolkit|nvidia-(?:cudnn|cublas|cuda-runtime)(?:-cu\d+)?"
)
_WHEEL = re.compile(r"[^-]+-([0-9.]+(?:\.post\d+)?)(?:-\d[^-]*)?-([^-]+)-([^-]+)-([^-]+)\.whl")
_MANYLINUX = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}


class Unreadable(Exception):
    """The index did not answer, or not with what it should."""


class Wheel(NamedTuple):
    url: str
    version: str
    python: str | None  # None for any
    platform: str


class Index:
    def __init__(self, url: str = DEFAULT_INDEX) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise Unreadable(_INVALID) from None
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self._login = b64encode(login.encode()).decode() if parts.username else None

    @contextmanager
    def _open(self, url: str, **headers: str) -> Iterator[Any]:
        try:
            if urlsplit(url).scheme not in ("http", "https"):
                raise Unreadable("only an index on HTTP or HTTPS can be read")
            request = Request(url, headers=headers)
            if self._login and urlsplit(url)[:2] == urlsplit(self._url)[:2]:
                request.add_unredirected_header("Authorization", f"Basic {self._login}")
            with urlopen(request, timeout=_TIMEOUT) as response:
                yield response
        except (ValueError, http.client.InvalidURL):  # these quote parts of the address
            raise Unreadable(_INVALID) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreadable(credentials.masked(str(getattr(error, "reason", error)))) from None

    def wheels(self, package: str) -> list[Wheel]:
        """The final releases' wheels for x86-64 that are not yanked."""
        with self._open(f"{self._url}/{package}/", Accept="text/html") as response:
            page, base = response.read(_MAX_BYTES).decode("utf-8", "replace"), response.url
        found = []
        for tag in re.findall(r"<a\s[^<>]*>", page):
            link = re.search(r"""href=["']([^"'#]+)""", tag)
            url = urljoin(base, unescape(link[1])) if link else ""
            match = _WHEEL.fullmatch(unquote(urlsplit(url).path.rpartition("/")[2]))
            if not match or "data-yanked" in tag or match[3].endswith("t"):
                continue
            python = re.fullmatch(r"cp(\d)(\d+)", match[2]) if match[3] != "abi3" else None
            if re.search(r"(?<!musl)linux.*x86_64|win_amd64|^any$", match[4]):
                found.append(Wheel(url, match[1], python and ".".join(python.groups()), match[4]))
        return found

    def describe(self, package: str, wheels: list[Wheel]) -> Published:
        """`wheels` are those of one release."""
        linux = [wheel for wheel in wheels if "linux" in wheel.platform]
        windows = [wheel for wheel in wheels if wheel.platform == "win_amd64"]
        sample = max(linux or wheels, key=lambda wheel: release(wheel.python))
        glibc = min(filter(None, (_glibc(wheel.platform) for wheel in linux)), default=())
        return Published(
            package,
            sample.version,
            _pythons(linux),
            _pythons(windows),
            dotted(glibc) or None,
            _shared(self._metadata(sample.url)),
        )

    def _metadata(self, url: str) -> str:
        try:
            with zipfile.ZipFile(io.BufferedReader(_Remote(self, url), 1 << 16)) as wheel:
                for name in wheel.namelist():
                    if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                        with wheel.open(name) as file:
                            return file.read(_MAX_BYTES).decode("utf-8", "replace")
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise Unreadable(f"its wheel is damaged: {error}") from error
        raise Unreadable("its wheel has no metadata")

    def part(self, url: str, start: int, count: int) -> tuple[bytes, int]:
        """Those bytes of a file, and its whole size."""
        with self._open(url, Range=f"bytes={start}-{start + count - 1}") as response:
            size = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
            if response.status != 206 or not size:
                raise Unreadable("it does not serve parts of files")
            return response.read(count), int(size[1])


class _Remote(io.RawIOBase):
    """A file that is read by range requests."""

    def __init__(self, index: Index, url: str) -> None:
        self._index, self._url, self._at, self._allowance = index, url, 0, _MAX_BYTES
        self._size = index.part(url, 0, 1)[1]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, (0, self._at, self._size)[whence] + offset)
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        self._allowance -= count
        if self._allowance < 0:
            raise Unreadable(f"its wheel's directory is larger than {_MAX_BYTES >> 20} MiB")
        data = self._index.part(self._url, self._at, count)[0]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def _pythons(wheels: list[Wheel]) -> tuple[str, ...]:
    return tuple(sorted({wheel.python for wheel in wheels if wheel.python}, key=release))


def _glibc(platform: str) -> tuple[int, ...] | None:
    tags = re.findall(r"manylinux(?:_(\d+)_(\d+)|(\d+))", platform)
    floors = (_MANYLINUX.get(old) if old else (int(a), int(b)) for a, b, old in tags)
    return min(filter(None, floors), default=None)


def _shared(metadata: str) -> tuple[str, ...]:
    """Of several lines for one package, which differ by Python, the first is kept."""
    found: dict[str, str] = {}
    for line in re.findall(r"(?m)^Requires-Dist: *(.*?)\r?$", re.split(r"\r?\n\r?\n", metadata)[0]):
        pin = requirements.parse(line)
        is_gpu = pin.name.startswith(("nvidia-", "cuda-"))
        if _SHARED.fullmatch(pin.name) and (is_gpu or not pin.optional) and pin.specifier:
            found.setdefault(pin.name, str(pin))
    return tuple(found.values())
