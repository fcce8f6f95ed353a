"""Taking an edit out of a file whose other lines have changed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumend.repair.files import fingerprint
from gpumend.repair.undo.edited_lines import reverted, without_edit

OLD, NEW = b"export A=1", b"# disabled by gpumend: export A=1"
LINES = st.lists(st.sampled_from([b"", b"fi", b"B=2\r", b"# caf\xe9", b"alias l=ls"]), max_size=6)


def text(*parts):
    return b"\n".join(line for part in parts for line in part)


@given(LINES, LINES, LINES, LINES)
def test_the_line_comes_back_whatever_became_of_the_others(head, tail, new_head, new_tail):
    before, after = text(head, [OLD], tail), text(head, [NEW], tail)
    now = text(new_head, [NEW], new_tail)
    assert reverted(before, after, now) == (text(new_head, [OLD], new_tail), [])


@given(LINES, LINES)
def test_an_added_line_goes_alone(head, tail):
    before, after = text(head, [b""]), text(head, [OLD, b""])
    assert reverted(before, after, text(head, [OLD], tail, [b""])).content == text(
        head, tail, [b""]
    )


@given(LINES, LINES, LINES)
def test_a_deleted_line_stays_deleted(head, tail, others):
    before, after = text(head, [OLD], tail), text(head, [NEW], tail)
    assert reverted(before, after, text(others)) == (text(others), [OLD])


@pytest.mark.parametrize("now", [b"x\n# disabled by gpumend: export A=2\n", b"#export A=1\n"])
def test_a_line_that_was_altered_is_not_guessed_at(now):
    assert reverted(OLD + b"\n", NEW + b"\n", now) is None


def test_a_shortened_list_counts_as_deleted_only_if_no_line_is_new():
    before, after = b"x\nP=/a:/b\n", b"x\nP=/a\n"
    assert reverted(before, after, b"x\n") == (b"x\n", [b"P=/a:/b"])
    assert reverted(before, after, b"x\nP=/a:/c\n") is None


def test_a_line_that_was_put_back_by_hand_needs_nothing():
    now = OLD + b"\nmore\n"
    assert reverted(OLD + b"\n", NEW + b"\n", now) == (now, [])


def test_a_record_with_no_copy_of_the_edit_is_undone_below_new_lines(tmp_path):
    original, path = tmp_path / "original", tmp_path / "rc"
    original.write_bytes(text([b"first", b"  " + OLD, b""]))
    path.write_bytes(text([b"first", b"  " + NEW, b""]))
    edited = fingerprint(str(path))
    path.write_bytes(text([b"new", b"changed", b"  " + NEW, b""]))
    merged = without_edit(str(path), str(original), str(tmp_path / "absent"), edited)
    assert merged.content == text([b"new", b"changed", b"  " + OLD, b""])
