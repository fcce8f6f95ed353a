from string import ascii_letters, digits

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumend.model.credentials import expanded, masked, replaced

FORMS = [
    "https://user:{}@host/simple",
    "https://{}@host/simple",
    "https://{}:x-oauth-basic@host/a.git@v1",
    "https://me@corp.com:{}@host:8443/simple",
    "https://user:a/{}@host/simple",
    "https://${{USER}}:{}@host/",
    "lib @ git+ssh://git:{}@host/lib.git ; os_name == 'posix'",
    "https://host/a.whl?ref=main&token={}#sha256=00",
    "https://host/a.whl?{}",
    "Retrying after an error: /simple/lib/?sig={}",
    "https://conda.anaconda.org/t/{}/team",
    "https://dl.cloudsmith.io/{}/team/repo/python/simple/",
    "https://pypi.fury.io/{}/team/",
    "https://host/a8f3k2j4h5g6d7s8a9q0{}/team/simple/",
    "https://host/a.whl#token={}",
    "lib @ https://host/a.whl#sha256=00&access_token={} ; os_name == 'posix'",
    "https://host/a.whl?ref=main#a8f3k2j4h5g6d7s8a9q0{}",
    "https://user:12/{}@host/simple",
    "https://john.doe:12/{}@host:8443/simple",
    "https://me@corp.com:12/{}@host/simple",
    "https://1234:a/{}@host/simple",
    "https://user:a://{}@host/simple",
    "https://user:a/b@{}@host/simple",
    "lib @ git+https://user:12/{}@host/lib.git@v1",
    "http://host:8080/a,https://user:{}@other/b",
    "https://host:8443/simple?email=a@b.c&key={}",
    "https://host/3f2504e0-4f89-11d3-9a0c-0305e82c3301{}/simple",
    "lib @ https://host/a8f3k2j4h5g6d7s8a9q0{}/lib-1.0-py3-none-any.whl",
    "--find-links https://host/wheels/a8f3k2j4h5g6d7s8a9q0{}",
    "--find-links=https://host/glpat-abcdefghijklmnopqrst{}/index.html",
]


@given(st.sampled_from(FORMS), st.text(ascii_letters + digits + "%_-.~+", max_size=20))
def test_a_credential_is_taken_out_and_can_be_put_back(form, tail):
    text, kept = form.format(f"s3cret{tail}"), {}

    def placeholder(value):
        kept[name := f"S{len(kept)}"] = value
        return f"${{{name}}}"

    concealed = replaced(text, placeholder)
    assert "s3cret" not in concealed + masked(text)
    assert expanded(concealed, kept) == text


@pytest.mark.parametrize(
    "text",
    [
        "lib @ git+ssh://git@host/team/lib.git@v1#subdirectory=a",
        "lib @ git+https://host:8443/lib.git@v1",
        "https://ci:${TOKEN}@host/simple",
        "https://${TOKEN}:x-oauth-basic@host/a.zip?ref=main&key=${KEY}",
        "https://[::1]:8080/a@b",
        "file:///C:/a@b/c.whl",
        "https://pypi.fury.io/team/",
        "https://host/artifactory/api/pypi/machinelearningpackages3/simple",
        f"https://host/packages/ab/cd/{'0f' * 30}/a-1-py3-none-any.whl#sha256={'0f' * 32}",
        f"https://host/team/lib/resolve/{'0f' * 20}/lib-1+cu12torch2cxx11abiFALSE-py3-none-any.whl",
        f"lib @ https://host/team/lib/archive/{'0f' * 20}.zip#egg=lib",
        f"lib @ git+https://host/team/lib.git@{'0f' * 20}",
        "lib @ git+https://host:8443/team/lib.git@feature/x",
        "lib @ git+ssh://git@host:22/team/lib@v1",
        "https://host/manual.html#installing",
        "Did you mean torch? No.",
    ],
)
def test_what_holds_no_credential_stays(text):
    assert masked(text) == text
