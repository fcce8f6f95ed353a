"""Keeps PyTorch off the paths that go wrong on ZLUDA, from the moment that it is imported.

`gpumend zluda stage` copies this file into an environment, and `unstage` removes it. Any Python
may load it, so it needs nothing of gpumend's. GPUMEND_ZLUDA_KEEP=attention,cudnn turns it off.
"""

import os
import sys

if False:
    from typing import Any, Callable, Iterable, Mapping

ATTENTION, CUDNN = "attention", "cudnn"
OFF = "GPUMEND_ZLUDA_OFF"  # what `run --zluda` has turned off
KEEP = "GPUMEND_ZLUDA_KEEP"  # what the user wants in spite of that
_TOLD = "GPUMEND_ZLUDA_TOLD"  # so that a loader's workers do not each say it again
_TITLES = {ATTENTION: "fused attention", CUDNN: "cuDNN"}
_FUSED_OPERATORS = (
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
    "_flash_attention_forward",
    "_flash_attention_forward_no_dropout_inplace",
    "_efficient_attention_forward",
    "_cudnn_attention_forward",
)
_told = set()  # type: set[str]
_libraries = []  # type: list[Any]  # torch drops a library's kernels when it is collected


def listed(name, variables):
    # type: (str, Mapping[str, str]) -> list[str]
    return variables.get(name, "").lower().replace(",", " ").split()


def _notice(path):
    # type: (str) -> str
    return "gpumend: %s is off on ZLUDA; %s=%s would keep it" % (_TITLES[path], KEEP, path)


def _tell(path):
    # type: (str) -> None
    if path not in _told and sys.stderr is not None:
        sys.stderr.write(_notice(path) + "\n")
    _told.add(path)


def _hold(torch, name, value, path):
    # type: (Any, str, bool, str) -> Callable[[bool], None] | None
    """Sets a switch, and replaces its setter, which all of torch's own ways to change it call."""
    setter = getattr(torch._C, name, None)
    if setter is None:
        return None
    setter(value)

    def held(wanted):
        # type: (bool) -> None
        if bool(wanted) != value:
            _tell(path)

    setattr(torch._C, name, held)
    return held


def _refuse(*arguments, **options):
    # type: (*Any, **Any) -> None
    advice = "Call torch.nn.functional.scaled_dot_product_attention instead."
    raise RuntimeError("%s. %s" % (_notice(ATTENTION), advice))


def _turn_off_attention(torch):
    # type: (Any) -> None
    import warnings

    for backend in ("flash", "mem_efficient", "cudnn"):
        _hold(torch, "_set_sdp_use_" + backend, False, ATTENTION)
    # Code that allows only a fused kernel then gets the same function, computed plainly.
    _hold(torch, "_set_sdp_use_math", True, ATTENTION)
    # A kernel that is called by name heeds no switch.
    names = [name for name in _FUSED_OPERATORS if hasattr(torch.ops.aten, name)]
    if names:
        _libraries.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        for name in names:
            _libraries[-1].impl(name, _refuse, "CUDA")


def _turn_off_cudnn(torch):
    # type: (Any) -> None
    held = _hold(torch, "_set_cudnn_enabled", False, CUDNN)
    # This property took the setter while torch was being imported.
    vars(type(torch.backends.cudnn))["enabled"].setter = held


def _guard(torch, paths):
    # type: (Any, Iterable[str]) -> None
    if getattr(torch.version, "hip", None):  # AMD's own build does not use ZLUDA
        return
    done = vars(torch).setdefault("_gpumend_turned_off", [])
    for path, turn_off in ((ATTENTION, _turn_off_attention), (CUDNN, _turn_off_cudnn)):
        if path in paths and path not in done and path not in listed(KEEP, os.environ):
            turn_off(torch)
            done.append(path)


class _Watcher(object):
    """An import finder that finds nothing itself, and calls `act` once a module has loaded."""

    def __init__(self, name, act):
        # type: (str, Callable[[Any], None]) -> None
        self._name, self._act, self._is_asking = name, act, False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != self._name or self._is_asking:
            return None
        import importlib.util

        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)  # type: Any
        finally:
            self._is_asking = False
        if spec is None or spec.origin is None:  # a mere folder of that name
            return spec
        execute = getattr(spec.loader, "exec_module", None)  # type: Any
        if execute is None:  # it is in a zip file, under a Python older than 3.10
            return spec

        def execute_and_act(module):
            # type: (Any) -> None
            execute(module)
            if module.__name__ == name:
                self._act(module)

        spec.loader.exec_module = execute_and_act
        return spec


def when_imported(name, act):
    # type: (str, Callable[[Any], None]) -> None
    if name in sys.modules:
        act(sys.modules[name])
    elif sys.version_info[0] > 2:  # no torch for Python 2 has fused attention
        sys.meta_path.insert(0, _Watcher(name, act))


def _watch(act):
    # type: (Callable[[Any], None]) -> None
    def act_if_real(module):
        # type: (Any) -> None
        if hasattr(module, "_C"):
            act(module)

    when_imported("torch", act_if_real)


def watch_run():
    # type: () -> None
    """Guards whichever torch a process of `run --zluda` imports."""
    paths = listed(OFF, os.environ)
    _watch(lambda torch: _guard(torch, paths))


def watch_staged(paths):
    # type: (list[str]) -> None
    """Guards a torch that has ZLUDA's DLLs in it, however its Python was started."""

    def act(torch):
        # type: (Any) -> None
        if not os.path.exists(os.path.join(torch.__path__[0], "lib", "gpumend-zluda.json")):
            return
        _guard(torch, paths)
        said = listed(OFF, os.environ) + listed(_TOLD, os.environ)
        for path in getattr(torch, "_gpumend_turned_off", ()):
            if path not in said:
                _tell(path)
        os.environ[_TOLD] = ",".join(paths)

    _watch(act)
