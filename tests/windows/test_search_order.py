"""The DLL that gpumend predicts is the one that Wine loads."""

import json
import shutil

from tests.conftest import program, run
from tests.rig.stand_ins import built, compile_to
from tests.rig.wine import windows_path

TELL = """#include <windows.h>
#include <stdio.h>
int main(int count, char **words) {
  char path[999] = "";
  int mode = atoi(words[2]);
  SetErrorMode(0x8003);
  typedef void *(*Add)(wchar_t *);
  wchar_t added[999];
  if (count > 3) mbstowcs(added, words[3], 999), ((Add)GetProcAddress(GetModuleHandleA("kernel32"), "AddDllDirectory"))(added);
  if (LoadLibraryExA(words[1], 0, mode)) GetModuleFileNameA(GetModuleHandleA("needed.dll"), path, 999);
  return !fputs(path, stdout);
}"""
# In one process, for speed. Each case has a copy of the DLL in some of the places.
CASES = r"""
import itertools, json, os, shutil, subprocess, sys
from gpumend.binaries.dll_loader import DllProcess
from gpumend.binaries.route import NO_ROUTE
from gpumend.systems.windows.host import read_dll_search
root, windows = os.getcwd(), os.environ["SYSTEMROOT"]
places = {name: f"{root}\\{name}" for name in ("program", "own", "added", "current", "first", "second")}
places |= {"system32": windows + "\\system32", "windows": windows}
variables = {**os.environ, "PATH": f"{places['first']};{places['second']}"}
os.chdir(places["current"])
good = [dict.fromkeys(chosen, "good") for n in (0, 1, 2) for chosen in itertools.combinations(places, n)]
odd = [{"program": kind, **dict.fromkeys(rest, "good")} for kind in ("32-bit", "text") for rest in ((), ("system32",))]
results = []
for case in good + odd:
    for place, kind in case.items():
        shutil.copy(f"{root}\\{kind}", places[place] + "\\Needed.dll")
    for mode, flags in (("standard", 0), ("altered", 8), ("safe", 0x1100)):
        command = [places["program"] + "\\tell.exe", places["own"] + "\\user.dll", str(flags), places["added"]]
        loaded = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
        process = DllProcess(read_dll_search(variables), places["program"])
        process.added.append((places["added"], NO_ROUTE))
        process.load(places["own"] + "/user.dll", mode)
        predicted = "" if process.failures else process.dlls["needed.dll"].path
        results.append([case, mode, predicted.lower(), loaded.replace("\\", "/").lower()])
    for place in case:
        os.remove(places[place] + "\\Needed.dll")
print(json.dumps(results))
"""


def _layout(root):
    for name in ("program", "own", "added", "current", "first", "second"):
        (root / name).mkdir()
    needed = built("needed.dll", "int f(void) { return 1; }")
    shutil.copy(needed, root / "good")
    shutil.copy(built("user.dll", "int g(void) { return f(); }", str(needed)), root / "own")
    return needed


def test_every_pair_of_places_in_every_mode(wine, tmp_path):
    _layout(tmp_path)
    clang = [
        program("clang-19"),
        "--target=i686-w64-mingw32",
        "-fuse-ld=lld",
        "-shared",
        "-nostdlib",
    ]
    source = "int f(void) { return 1; } int __stdcall DllMainCRTStartup(int a, int b, int c) { return 1; }"
    run(*clang, "-xc", "-", "-o", tmp_path / "narrow.dll", input=source)
    (tmp_path / "narrow.dll").rename(tmp_path / "32-bit")
    (tmp_path / "text").write_text("version https://git-lfs.example/spec/v1\n")
    compile_to(tmp_path / "program/tell.exe", TELL)
    done = wine.script(CASES)
    results = json.loads(done.stdout or done.stderr)
    assert [row for row in results if row[2] != row[3]] == []
    assert len(results) == 123
    assert len({row[3] for row in results}) == 9  # each place wins somewhere, and somewhere none


IMPORTS = r"""
import ctypes, json, os, sys
from gpumend.binaries.route import NO_ROUTE
from gpumend.probes.python.locate import choose
from gpumend.probes.reader import Reader
from gpumend.systems.windows.host import read_dll_search
from gpumend.systems.windows.linking import python_process
results = []
os.environ["PATH"] += ";" + os.path.abspath("first")
process = python_process(read_dll_search(os.environ), choose(Reader(), sys.executable, os.environ))
for added in (None, "added"):
    if added:
        os.add_dll_directory(os.path.abspath(added))
        process.added.append((added, NO_ROUTE))
    try:
        loads = bool(ctypes.CDLL(os.path.abspath("own/user.dll")))
    except OSError:
        loads = False
    results.append([loads, bool(process.attempt("own/user.dll", "safe"))])
print(json.dumps(results))
"""


def test_python_ignores_path_and_follows_added_folders(wine, tmp_path):
    needed = _layout(tmp_path)
    for folder in ("first", "added"):
        shutil.copy(needed, tmp_path / folder)
    assert json.loads(wine.script(IMPORTS).stdout) == [[False, False], [True, True]]


def test_inspect_and_run_name_the_dll_that_is_really_missing(wine, tmp_path):
    needed = _layout(tmp_path)
    compile_to(tmp_path / "own/app.exe", "int main() { return !g(); }", tmp_path / "own/user.dll")
    needs = {x["soname"]: x for x in wine.json("inspect", "own/app.exe")["needs"]}
    assert (needs["needed.dll"]["path"], needs["needed.dll"]["needed_by"]) == (None, "user.dll")
    assert "user.dll needs needed.dll, which is not" in wine.gpumend("run", "own/app.exe").stderr
    shutil.copy(needed, tmp_path / "first")
    assert (
        wine.gpumend("run", "own/app.exe", WINEPATH=windows_path(tmp_path / "first")).returncode
        == 0
    )
