"""A real `install` from an index that wants a login."""

from base64 import b64encode

from tests.repair.test_install import INSTALLERS, OWN, against, index  # noqa: F401
from tests.rig.index import wheel


@INSTALLERS
def test_credentials_reach_the_index_and_nothing_else(index, installer):  # noqa: F811
    wheel(index, "tool", "1.0")
    wheel(index, "helper", "3.0")
    logins = ["Basic " + b64encode(x).decode() for x in (b"ci:s3cret-set", b"me:s3cret-written")]
    said = against(
        index,
        OWN
        + f"""
        export TOKEN=s3cret-set; host=${{URL#http://}}
        echo 'helper<3' >/tmp/c.txt
        printf '%s\\n' '-c c.txt' torch==2.5.0 "-i http://ci:\\${{TOKEN}}@$host/simple" \\
          "tool @ http://me:s3cret-written@$host/files/tool-1.0-py3-none-any.whl" >/tmp/r.txt
        gpumend install -r /tmp/r.txt --installer {installer} --yes
        is ready; test -d "$site/tool"; grep -q 2.0 "$site/helper/__init__.py"
        never grep -r s3cret ~/.local/state "$VIRTUAL_ENV"
        """,
        on_request=lambda handler: None if handler.headers["Authorization"] in logins else 401,
    )
    assert "s3cret" not in said
