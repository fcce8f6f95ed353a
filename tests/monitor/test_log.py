"""Logs that were cut off, or saved again by another program."""

import csv
import io
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumend.model.errors import InputError
from gpumend.model.monitor import CardSample, MachineSample
from gpumend.monitor.log import SampleLog

NAME = 'Radeon "Pro", \xe9'
CARD = CardSample(index=0, name=NAME, vendor="amd", slot="0000:01:00.0", state="ok", load_percent=7)


def add(path, time="new"):
    SampleLog(str(path)).take(MachineSample(time, (CARD,)))
    return path.read_bytes()


def rows(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig", "replace"), newline="")))


def saved(data, change=list, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(map(change, rows(data)))
    return text.getvalue().encode()


def last_reading(data):
    table = rows(data)
    return dict(zip(table[0], table[-1], strict=True))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_wherever_it_is_cut_the_next_readings_are_whole_and_nothing_is_lost(tmp_path, name):
    whole = add(path := tmp_path / name, "old")
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        for time in ("new", "newer"):
            data = add(path, time)
            assert data.startswith(whole[:size])
            assert all(data.splitlines())
            if name == "a.csv":
                assert last_reading(data) == {**last_reading(whole), "time": time}, size
            else:
                assert json.loads(data.splitlines()[-1]) == {**json.loads(whole), "time": time}


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\r\n", b"\n"),
        lambda data: data.replace(b"\r\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\xef\xbb\xbf" + saved(data, quoting=csv.QUOTE_ALL).rstrip(),
        lambda data: saved(data, reversed),
        lambda data: saved(data, lambda row: ["", *row]),
    ],
)
def test_a_log_that_was_saved_again_goes_on_in_its_own_form(tmp_path, resave):
    old = resave(add(path := tmp_path / "a.csv", "old"))
    path.write_bytes(old)
    data = add(path)
    assert data.startswith(old)
    assert last_reading(data) == {**last_reading(old), "time": "new"}
    assert len(set(re.findall(rb"[\r\n]+", data))) == 1


def test_json_lines_that_were_saved_again(tmp_path):
    reading = json.loads(add(path := tmp_path / "a.jsonl"))
    path.write_text(json.dumps(reading, sort_keys=True, separators=(",", ":")), "utf-8-sig")
    assert list(map(json.loads, add(path).splitlines())) == [reading, reading]


@pytest.mark.parametrize(
    ("name", "resave", "cause"),
    [
        ("a.csv", lambda data: saved(data, delimiter=";"), "semicolons"),
        ("a.csv", lambda data: saved(data, delimiter="\t"), "tabs"),
        ("a.csv", lambda data: data.decode().encode("utf-16"), "UTF-16"),
        ("a.csv", lambda data: data.replace(b"load_percent", b"load"), "lacks load_percent"),
        ("a.csv", lambda data: b"My run\r\n" + data, "first line"),
        ("a.jsonl", lambda data: data.decode().encode("utf-16"), "UTF-16"),
        ("a.jsonl", lambda data: json.dumps(json.loads(data), indent=1).encode(), "several lines"),
        ("a.jsonl", lambda data: b'{"schema": 1, "verdict": "ready"}\n', "first line"),
    ],
)
def test_what_cannot_be_added_to_is_named_and_untouched(tmp_path, name, resave, cause):
    old = resave(add(path := tmp_path / name))
    path.write_bytes(old)
    with pytest.raises(InputError, match=cause):
        add(path)
    assert path.read_bytes() == old


@settings(max_examples=100)
@given(st.sampled_from(["a.csv", "a.jsonl"]), st.binary(max_size=40), st.integers(0, 600))
def test_no_content_is_ever_lost(tmp_path_factory, name, junk, place):
    whole = add(path := tmp_path_factory.mktemp("log") / name)
    path.write_bytes(old := whole[:place] + junk)
    with suppress(InputError):
        add(path)
    assert path.read_bytes().startswith(old)
