"""The search, against what glibc's own loader maps for the same files and variables."""

import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumend.binaries.ldcache import CacheEntry, parse_cache
from gpumend.binaries.loader import Process
from gpumend.binaries.source import Malformed
from gpumend.probes.reader import Reader
from gpumend.systems.linux.search_path import read_search_path
from tests.binaries.conftest import damaged
from tests.conftest import build_library, program, run

TAGS = {"rpath": "--disable-new-dtags", "runpath": "--enable-new-dtags"}


def path_flags(tag, folder):
    return [f"-Wl,{TAGS[tag]},-rpath,$ORIGIN/../{folder}"] if tag else []


def by_glibc(library, variables):
    done = run(program("ldd"), library, env={**variables, "PATH": "/usr/bin:/bin"}, check=False)
    found = re.findall(r"(?:=> |^\t)(/\S+) \(", done.stdout, re.M)
    return {os.path.realpath(path) for path in found}, set(re.findall(r"(\S+) => not", done.stdout))


def by_us(library, variables):
    process = Process(read_search_path(Reader(), variables))
    top = process.open(str(library))
    paths = {os.path.realpath(x.path) for x in process.loaded if x is not top}
    return paths, {failure.name for failure in process.failures}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """top -> middle -> leaf, with a copy of the last two in each place that a search can reach."""
    root = tmp_path_factory.mktemp("tree")
    leaf = build_library(root / "build/libleaf.so")
    for tag in (None, *TAGS):
        middle = build_library(
            root / f"{tag}/libmiddle.so", "", leaf, *path_flags(tag, "of-middle")
        )
        build_library(root / f"top-{tag}/libtop.so", "", middle, *path_flags(tag, "of-top"))
    return root


places = st.sets(
    st.sampled_from(["of-top", "of-middle", "variable", "variable/glibc-hwcaps/x86-64-v2"])
)


@settings(max_examples=80)
@given(
    st.sampled_from([None, *TAGS]), st.sampled_from([None, *TAGS]), places, places, st.booleans()
)
def test_the_search_order_is_glibcs(tree, top_tag, middle_tag, middles, leaves, preload):
    for folder in ("of-top", "of-middle", "variable"):
        shutil.rmtree(tree / folder, ignore_errors=True)
    for source, folders in ((f"{middle_tag}/libmiddle.so", middles), ("build/libleaf.so", leaves)):
        for folder in folders:
            (tree / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(tree / source, tree / folder)
    variables = {"LD_LIBRARY_PATH": f"/nowhere:{tree}/variable"}
    if preload:
        variables["LD_PRELOAD"] = str(tree / "build/libleaf.so")
    top = tree / f"top-{top_tag}/libtop.so"
    assert by_us(top, variables) == by_glibc(top, variables)


def test_another_architecture_is_passed_over_and_garbage_is_not(tmp_path):
    good = build_library(tmp_path / "good/liba.so")
    top = build_library(tmp_path / "libtop.so", "", good)
    foreign = bytearray(good.read_bytes())
    foreign[18] ^= 0x80
    (tmp_path / "liba.so").write_bytes(foreign)
    variables = {"LD_LIBRARY_PATH": f"{tmp_path}:{good.parent}"}
    assert str(good) in by_us(top, variables)[0] & by_glibc(top, variables)[0]
    (tmp_path / "liba.so").write_text("a pointer file, not a library\n" * 9)
    assert by_us(top, variables)[1] == {"liba.so"}
    assert str(good) not in by_glibc(top, variables)[0]


def test_a_missing_symbol_version(tmp_path, versioned):
    top = build_library(tmp_path / "libtop.so", "int two(); int f() { return two(); }", versioned)
    (tmp_path / "map").write_text("V_1 { global: *; };")
    build_library(tmp_path / versioned.name, "int one;", f"-Wl,--version-script={tmp_path}/map")
    process = Process(read_search_path(Reader(), {"LD_LIBRARY_PATH": str(tmp_path)}))
    assert process.attempt(str(top)) is None
    assert process.loaded == []
    process.open(str(top))
    assert [failure.versions for failure in process.version_failures()] == [("V_2",)]


@pytest.mark.parametrize("layout", ["new", "compat"])
def test_the_cache_reads_as_ldconfig_prints_it(tmp_path, layout):
    ldconfig, cache = program("/sbin/ldconfig"), tmp_path / "cache"
    run(ldconfig, "-X", "-i", "-c", layout, "-C", cache)
    printed = re.findall(r"\t(\S+) .* => (.*)", run(ldconfig, "-p", "-C", cache).stdout)
    assert printed
    assert [entry[:2] for entry in parse_cache(cache.read_bytes())] == printed


@given(st.data())
def test_a_damaged_cache_gives_an_answer_or_malformed(data):
    program("/sbin/ldconfig")
    with suppress(Malformed):
        entries = parse_cache(data.draw(damaged(Path("/etc/ld.so.cache").read_bytes())))
        assert all("\0" not in entry.path for entry in entries)


def test_only_the_first_entry_of_the_cache_is_tried(tmp_path):
    narrow, gone, there = (str(tmp_path / folder / "liba.so") for folder in ("32", "gone", "there"))
    build_library(Path(there))
    entries = [CacheEntry("liba.so", path, False, path != narrow) for path in (narrow, gone, there)]
    search = read_search_path(Reader(), {})
    assert Process(search._replace(cache=entries)).open("liba.so") is None
    assert Process(search._replace(cache=entries[::2])).open("liba.so").path == there


@pytest.mark.parametrize("subfolder", ["tls", platform.machine()])
def test_the_subfolders_of_an_older_glibc(tmp_path, subfolder):
    top = build_library(tmp_path / "libtop.so", "", build_library(tmp_path / subfolder / "liba.so"))
    variables = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert by_us(top, variables)[1] == by_glibc(top, variables)[1]
