"""A maker's index beside the user's own, with the real uv and pip."""

import os
import sys

import pytest

from gpumend.model.actions import Packages
from gpumend.model.errors import ChangeError
from gpumend.probes import installers
from gpumend.probes.python.locate import choose
from gpumend.probes.reader import Reader
from gpumend.repair.installer import Installer, Unresolved
from tests.rig.index import serve, wheel
from tests.rig.staging import uv

INSTALLERS = pytest.mark.parametrize("name", ["uv", "pip"])


@pytest.fixture
def installer(tmp_path, monkeypatch):
    program = uv()
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    wheel("maker", "engine", "1.0+gpu", requires=["kernels", "common"])
    for name, version in ("kernels", "1.0"), ("common", "0.5"), ("corplib", "50.0"):
        wheel("maker", name, version)
    wheel("mirror", "common", "9.0")
    wheel("mirror", "corplib", "2.0")
    wheel("own", "corplib", "1.0")

    def made(name, **variables):
        index = "UV_DEFAULT_INDEX" if name == "uv" else "PIP_INDEX_URL"
        given = {"UV": program, "UV_NO_CACHE": "1", "PIP_CONFIG_FILE": os.devnull}
        for key, value in {**given, "PIP_RETRIES": "0", index: made.mirror, **variables}.items():
            monkeypatch.setenv(key, value)
        return Installer(choose(Reader(), sys.executable, os.environ), name)

    with serve("mirror") as made.mirror, serve("own") as made.own, serve("maker") as made.maker:
        yield made


def from_maker(installer, *more, **fields):
    named = ("engine", "kernels", *more)
    lines = ("engine==1.0+gpu", "corplib")
    return Packages(lines, indexes=(installer.maker,), from_indexes=named, **fields)


@INSTALLERS
def test_a_makers_index_serves_only_what_is_named_for_it(installer, name):
    with serve("maker", lambda handler: 404 if "absent" in handler.path else None) as url:
        installer.maker = url
        pins = installer(name).resolve(from_maker(installer, "absent"), ".")
    assert sorted(pins) == ["common==9.0", "corplib==2.0", "engine==1.0+gpu", "kernels==1.0"]


def test_a_private_package_is_not_lost_to_a_public_namesake(installer):
    in_file = from_maker(installer, options=("--extra-index-url", installer.own))
    assert "corplib==1.0" in installer("uv").resolve(in_file, ".")
    by_variable = installer("uv", UV_EXTRA_INDEX_URL=installer.own)
    assert "corplib==1.0" in by_variable.resolve(from_maker(installer), ".")


@INSTALLERS
def test_a_makers_list_of_files_delivers_nothing_else(installer, name, tmp_path):
    wanted = Packages(("kernels",), find_links=(str(tmp_path / "maker"),), from_links=("kernels",))
    installer(name).fetch(wanted, ["kernels==1.0", "common==9.0"], str(tmp_path / "new"))
    assert len(list(tmp_path.glob("new/lib/*/site-packages/*.dist-info"))) == 2
    with pytest.raises(Unresolved, match=f"{name} failed"):
        installer(name).fetch(wanted, ["corplib==50.0"], str(tmp_path / "other"))


@INSTALLERS
def test_what_an_installer_says_of_a_failure_holds_no_credential(installer, name, capfd):
    index = installer.mirror.replace("//", "//s3cret-user@")
    tool = installer(name, TOKEN="s3cret-path", UV_DEFAULT_INDEX=index, PIP_INDEX_URL=index)
    with serve("own", lambda handler: 404) as url:
        lines = (f"corplib @ {url}/${{TOKEN}}/corplib-1.0-py3-none-any.whl?key=s3cret-query",)
        with pytest.raises(Unresolved, match="404") as resolving:
            tool.resolve(Packages(lines), ".", quietly=True)
        with pytest.raises(Unresolved, match="its reason is above"):
            tool.fetch(Packages(lines), list(lines), "new")
    said = "".join(capfd.readouterr())
    assert "404" in said
    assert "s3cret" not in said + str(resolving.value)


def test_a_placeholder_with_no_value_is_named(installer):
    with pytest.raises(ChangeError, match=r"\$\{NOT_SET\}, and that variable is not set"):
        installer("uv").resolve(Packages(("a",), options=("-i", "${NOT_SET}")), ".")


def test_a_setting_that_would_pick_another_torch_is_named(installer, tmp_path):
    (tmp_path / "uv.toml").write_text('[pip]\ntorch-backend = "cpu"')
    with pytest.raises(ChangeError, match="torch-backend"):
        installer("uv").resolve(Packages(("torch==2.8.0",)), ".")


@pytest.mark.parametrize(
    ("file", "text", "default", "further"),
    [
        ("uv.toml", '[[index]]\nurl = "a"\n# default = true', None, ["a"]),
        ("uv.toml", 'index = [{ url = "a", default = true }, { url = "b" }]', "a", ["b"]),
        ("uv.toml", '[[index]]\n# url = "old"\nurl = "a"\ndefault = true', "a", []),
        ("uv.toml", '[[index]]\nurl = "a"\nexplicit = true', None, []),
        ("uv.toml", 'index-url = "a"\n[pip]\nindex-url = "b"', "b", []),
        ("uv.toml", "index = 3\npip = []", None, []),
        ("uv.toml", "[[index", None, []),
        ("pyproject.toml", '[tool.uv]\n[tool.other]\nindex-url = "a"', None, []),
        ("pyproject.toml", '[tool]\nuv.extra-index-url = ["a"]', None, ["a"]),
    ],
)
def test_uvs_settings_are_read_as_toml(tmp_path, monkeypatch, file, text, default, further):
    (tmp_path / file).write_text(text)
    monkeypatch.chdir(tmp_path)
    found = installers.uv_settings({"XDG_CONFIG_HOME": str(tmp_path)})
    assert (found.default_index, found.further_indexes) == (default, further)
