"""A stack that was chosen for some cards, or why there is none."""

from __future__ import annotations

from gpumend.model.facts import Variable
from gpumend.model.findings import Step
from gpumend.model.record import record

PIP_INSTALL = ("python", "-m", "pip", "install")


@record
class Stack:
    """What is to be installed. `backend` is that of the first framework that was asked for."""

    backend: str
    cuda: str | None = None
    cudnn: str | None = None  # its major version
    rocm: str | None = None
    hsa_override: str | None = None
    hsa_override_status: str | None = None  # sound or unofficial
    min_driver: str | None = None
    max_driver_branch: int | None = None
    python_versions: tuple[str, ...] = ()  # all that would do
    torch: str | None = None
    torchvision: str | None = None
    torchaudio: str | None = None
    tensorflow: str | None = None
    jax: str | None = None
    onnxruntime: str | None = None
    cupy: str | None = None


@record
class Alternative:
    """Another request that works. `arguments` are those of `gpumend plan`."""

    text: str
    arguments: tuple[str, ...]


@record
class Plan:
    """The fields from `requirements` on restate the steps for a script."""

    feasible: bool
    summary: str
    target: str
    os: str
    python_version: str | None
    tables_date: str
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stack: Stack | None = None
    steps: tuple[Step, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    _installer_options: tuple[str, ...] = ()  # from the requirements files
    _constraint_files: tuple[str, ...] = ()  # that hold `constraints`
    indexes: tuple[str, ...] = ()  # a maker's, for `from_indexes` alone
    find_links: tuple[str, ...] = ()  # a maker's, for `from_links` alone
    from_indexes: tuple[str, ...] = ()
    from_links: tuple[str, ...] = ()
    _links: tuple[tuple[str, str], ...] = ()  # each of `from_links`, with its address
    _system_libraries: bool = False  # CUDA's or ROCm's do not come with the packages
    _conda: tuple[str, ...] = ()  # conda-forge's packages that hold the system libraries
    variables: tuple[Variable, ...] = ()
    _wheel_paths: bool = False  # the loader and XLA have to be shown NVIDIA's wheels
    by_hand: bool = False  # no installer can do it: the steps are for a person
