"""The how-to pages, from broken to verified. Windows' is in tests/windows/test_zluda.py.

No stand-in can be a card to a real framework, so the framework computes on the processor, and the
driver's side through PTX or OpenCL.
"""

from pathlib import Path

from gpumend.repair.venv import find_python
from tests.conftest import lacking, program, run, wheels
from tests.repair.test_install import OWN, against, index  # noqa: F401
from tests.repair.test_real_packages import on
from tests.repair.test_system import TOOLS, with_sudo
from tests.rig.staging import script


def test_a_radeon_rx_6800_xt_with_pytorch(index):  # noqa: F811
    program("sudo")
    machine = {"gpus": ["raphael", "rx6800xt"], "env": "empty", "render_group": False}
    said = against(
        index,
        "echo 'export HSA_OVERRIDE_GFX_VERSION=11.0.0' >~/.bashrc; . ~/.bashrc"
        + OWN
        + """
        is device.permission
        ends 1 'Log out and in again' gpumend fix --system --yes
        login() { sudo -u user env -i HOME=$HOME PATH="$PATH" VIRTUAL_ENV="$VIRTUAL_ENV" bash -c '. ~/.bashrc; "$@"' - "$@"; }
        gpumend() { login /tmp/gpumend "$@"; }
        gpumend fix --yes; is ready
        login python -c 'import os, torch; print("sees", os.environ["HIP_VISIBLE_DEVICES"], os.environ.get("HSA_OVERRIDE_GFX_VERSION"))'
        gpumend monitor --once
        gpumend verify --framework opencl --device cpu | grep 'after: Not enough memory'  # PoCL finds no processor here
        login env HWLOC_SYNTHETIC='numa:1(memory=4GB) pu:2' /tmp/gpumend verify --framework opencl --device cpu -o verify.json
        gpumend report verify.json
        """,
        machine,
        setup=TOOLS,
    )
    assert "sees 1 None" in said
    assert "Nothing keeps torch 2.5.0+rocm6.2 from using the Radeon RX 6800 XT" in said
    assert "gpumend report: ready" in said


def test_a_gtx_1660_ti_with_tensorflow_2_11():
    updated = {"gpus": ["gtx1660ti"], "driver": "535.183.01", "loaded": "535.54.03", "env": "tf212"}
    assert "Restart the machine" in script(
        updated, "is driver.version-mismatch; ends 1 Restart gpumend"
    )
    python = Path((find_python(["3.10"]) or lacking("needs Python 3.10"))[1]).resolve()
    python = Path(run(python, "-c", "import sys; print(sys.executable)").stdout.strip())
    said = on(
        "gtx1660ti",
        "535.183.01",
        f"""
        PATH=$PATH:{python.parent}
        loads_wheels() {{
          env -i $1/bin/python "$RIG/start_framework.py" tensorflow --maps /tmp/maps 2>log | grep -x 'GPUs: 1'
          for name in cudart cublas cublasLt cufft curand cusolver cusparse cudnn; do
            grep -q "site-packages/nvidia/.*/lib$name.so" /tmp/maps
          done
        }}
        gpumend install tensorflow==2.11 --venv ~/tf --installer uv --yes
        is ready --python ~/tf; loads_wheels ~/tf
        gpumend undo --yes; test ! -e ~/tf

        uv venv -q -p {python} ~/old; . ~/old/bin/activate; uv pip install -q tensorflow==2.11 'numpy<2'
        export LD_LIBRARY_PATH=$(echo {wheels("tf222")}/nvidia/cuda_runtime/lib)
        is library.missing
        gpumend fix --installer uv --yes; is ready; loads_wheels ~/old
        gpumend explain log --json | grep '"verdict": "harmless"'
        gpumend verify --device cpu --only matmul --only convolution; gpumend verify --framework ptx
        """,
        quirks=["COMPUTE"],
    )
    assert "That part of toolkit.missing is repaired" in said
    assert "results computed on the GPU are right" in said


def test_a_gtx_1080_with_a_tensorflow_of_2016():
    xenial = r"put /etc/os-release 'ID=ubuntu\nVERSION_ID=16.04'"
    card = {"gpus": ["gtx1080"], "env": "tf012"}
    said = with_sudo(
        {**card, "bound": "nouveau"},
        "is driver.missing; ends 1 'Nothing was changed' gpumend fix --system --dry-run",
        xenial,
    )
    assert said.index("way back from a black screen") < said.index("apt install nvidia-384")

    # TensorFlow 0.12.1 is the oldest whose GPU wheel is on PyPI. With CUDA 7.5's name in it, it is as 0.10.
    setup = """
    module=$SITE/tensorflow/python/_pywrap_tensorflow.so; chown user $module
    calls=$(nm -Du $module | sed -n 's/.* \\(_*cuda[A-Za-z]*\\)$/int \\1;/p')
    for version in 7.5 8.0; do
      library /usr/local/cuda-$version/lib64/libcudart.so.$version "$calls"
      for name in cublas cudnn cufft curand; do library /usr/local/cuda-$version/lib64/lib$name.so ''; done
    done
    find $ENVS/python27/lib -name 'libpython2.7.so.*' -exec cp {} $LIB ';'  # its own is in root's home
    put /tmp/module $module; chown user $(dirname $module)
    """
    said = script(
        {**card, "driver": "390.157", "quirks": ["COMPUTE"], "setup": setup},
        f"""
        built_with() {{ sed -i "s/libcudart.so.[78].[05]/libcudart.so.$1/g" $(cat /tmp/module); }}
        built_with 7.5
        LD_LIBRARY_PATH=/usr/local/cuda-7.5/lib64 is numerics.wrong-result
        gpumend plan tensorflow==0.10 --python-version 2.7 --offline
        built_with 8.0
        is library.not-on-path; gpumend fix --yes; is ready
        gpumend verify --framework ptx
        gpumend verify --device cpu --python {wheels("python27").parents[2]}
        """,
    )
    assert "TF_CUDA_COMPUTE_CAPABILITIES=6.1" in said
    assert "tensorflow 0.12.1 on the" in said


def test_a_laptops_stale_mask_is_gone_in_a_new_shell():
    machine = {"gpus": ["iris-xe", "rtx4090"], "driver": "580.95.05", "env": "empty"}
    said = script(
        {**machine, "quirks": ["COMPUTE"], "vars": {"CUDA_VISIBLE_DEVICES": "1"}},
        """
        echo 'export CUDA_VISIBLE_DEVICES=1' >~/.bashrc; is gpu.hidden; gpumend env --json
        ends 1 'Open a new shell' gpumend fix --yes
        unset CUDA_VISIBLE_DEVICES; . ~/.bashrc; is ready; gpumend verify
        """,
    )
    assert '"unset": [ "CUDA_VISIBLE_DEVICES" ]' in said
    assert "6 results computed on the GPU are right" in said


def test_a_dry_run_names_the_cause_that_it_would_leave():
    machine = {"gpus": ["rtx4090"], "driver": "580.95.05", "loaded": "570.172.08", "env": "tf212"}
    said = script(
        {**machine, "setup": "cuda11_toolkit /opt/cuda"},
        "ends 1 'Nothing was changed' gpumend fix --dry-run",
        needs=["cuda11"],
    )
    assert "library.not-on-path" in said
    assert "does not repair this one now. Restart the machine" in said
