"""Whether the loader would give each framework the libraries that it needs."""

from __future__ import annotations

from collections.abc import Iterator

from gpumend.diagnose import incomplete, phrases
from gpumend.diagnose.advice import packages, shell
from gpumend.diagnose.advice.libraries import restore
from gpumend.diagnose.situation import Situation
from gpumend.knowledge import cuda_libraries
from gpumend.model.actions import Remark
from gpumend.model.causes import Cause
from gpumend.model.environment import Framework, Library, SymbolFault
from gpumend.model.findings import Finding, Severity, Step
from gpumend.model.versions import dotted, release

_OVERRULING = ("LD_LIBRARY_PATH", "LD_PRELOAD", "/etc/ld.so.preload")


def libraries(situation: Situation) -> Iterator[Finding]:
    for framework in situation.gpu_frameworks:
        for rule in (_corrupt, not_found, _symbols, _cudnn, _executable_stack, _optional):
            yield from rule(situation, framework)


def _needed(framework: Framework) -> list[Library]:
    """The driver's own libraries have rules of their own."""
    wanted = [library for library in framework.libraries if library.need != "optional"]
    return [x for x in wanted if not x.soname.startswith(cuda_libraries.DRIVER_LIBRARIES)]


def _bring_back(situation: Situation, framework: Framework, sonames: list[str]) -> tuple[Step, ...]:
    """An installer's record says whose a library is, where its name only suggests it."""
    return incomplete.steps_for(situation, sonames) or restore(situation, framework, sonames)


def _corrupt(situation: Situation, framework: Framework) -> Iterator[Finding]:
    for library in _needed(framework):
        if library.defect and library.path:
            steps = _bring_back(situation, framework, [library.soname])
            if library.via in _OVERRULING:
                instead = library.displaces and [library.displaces]
                steps = (shell.stop_loading(situation, library.path, library.via, instead or ()),)
            summary = f"{framework.label} cannot load {library.soname}: the file is damaged."
            evidence = (f"{phrases.short(library.path)}: {library.defect}",)
            yield Finding(
                Cause.LIBRARY_CORRUPT, "error", summary, evidence, steps, framework=framework.name
            )


def not_found(situation: Situation, framework: Framework) -> Iterator[Finding]:
    lacking = [library for library in _needed(framework) if library.path is None]
    if nowhere := [library for library in lacking if not library.elsewhere]:
        names = [library.soname for library in nowhere]
        users = phrases.listed(library.needed_by or framework.name for library in nowhere)
        evidence = [
            f"it was built with {phrases.build(framework)}, and {users} needs "
            f"{'it' if len(names) == 1 else 'them'}"
        ]
        evidence *= bool(framework.backend)
        if others := [path for library in nowhere for path in library.other_versions[:1]]:
            evidence.append(
                "only other versions are installed: "
                f"{phrases.listed(map(phrases.short, others), 3)}"
            )
        yield Finding(
            Cause.LIBRARY_MISSING,
            "error",
            f"{framework.label} needs {phrases.listed(names)}, which "
            f"{'is' if len(names) == 1 else 'are'} not installed.",
            tuple(evidence),
            _bring_back(situation, framework, names),
            framework=framework.name,
        )
    if off_path := [library for library in lacking if library.elsewhere]:
        yield _off_path(situation, framework, off_path)


def _off_path(situation: Situation, framework: Framework, lacking: list[Library]) -> Finding:
    own = situation.environment.site_folders if situation.environment else ()
    # Take them from as few folders as will do: libraries of one toolkit belong together.
    folders = [phrases.folder(path) for library in lacking for path in library.elsewhere]
    paths = [
        max(x.elsewhere, key=lambda p: (p.startswith(own), folders.count(phrases.folder(p))))
        for x in lacking
    ]
    steps = [shell.add_to_path(situation, paths)]
    for library, path in zip(lacking, paths, strict=True):
        if phrases.base(path).lower() != library.soname.lower():
            link = ("ln", "-s", phrases.base(path), f"{phrases.folder(path)}/{library.soname}")
            steps.insert(
                0,
                Step(
                    "Make the link that is missing", link, root=path.startswith(("/usr", "/opt"))
                ).doing(Remark()),
            )
    severity: Severity = "error"
    evidence = [
        f"they are in {phrases.listed(map(phrases.short, map(phrases.folder, paths)), 4)}",
        "Windows does not look there for them; from 3.8, Python ignores PATH for a module's DLLs"
        if situation.on_windows
        else "that is not on LD_LIBRARY_PATH, nor in the loader's cache",
    ]
    if framework.name == "onnxruntime" and all("-packages/" in path for path in paths):
        torch = next((f for f in situation.facts.frameworks if f.name == "torch"), None)
        if torch and {x.soname for x in lacking} <= {x.soname for x in torch.libraries if x.path}:
            severity = "warning"
            evidence.append("a program that imports torch first gets them through it")
        if release(framework.version) >= (1, 21):
            steps.append(
                Step("Or call onnxruntime.preload_dlls() before creating a session").doing(Remark())
            )
    summary = (
        f"{framework.label} does not find {phrases.listed(x.soname for x in lacking)}, "
        "although installed."
    )
    return Finding(
        Cause.LIBRARY_NOT_ON_PATH,
        severity,
        summary,
        tuple(evidence),
        tuple(steps),
        framework=framework.name,
    )


def _symbols(situation: Situation, framework: Framework) -> Iterator[Finding]:
    for fault in framework.symbol_faults:
        if fault.provider is not None:
            yield _symbol_fault(situation, framework, fault, fault.provider)


def _symbol_fault(
    situation: Situation, framework: Framework, fault: SymbolFault, provider: str
) -> Finding:
    name, missing = phrases.base(provider), phrases.listed(fault.missing, 3)
    evidence = [
        f"{phrases.base(fault.consumer)} needs {missing}",
        f"{phrases.short(provider)}, found through {fault.via}, lacks that",
    ]
    steps: tuple[Step, ...]
    if fault.better:
        cause, summary = (
            Cause.LIBRARY_SHADOWED,
            f"The wrong copy of {name} is loaded ahead of the one that {framework.label} needs.",
        )
        evidence.append(f"{phrases.short(fault.better)} has it")
        if fault.via in _OVERRULING:
            steps = (
                shell.stop_loading(
                    situation,
                    provider,
                    fault.via,
                    dict.fromkeys([fault.better, *shell.displaced(framework, provider)]),
                ),
            )
        else:
            steps = (shell.preload(situation, [fault.better]),)
    elif fault.missing[0].startswith(("GLIBC", "CXXABI", "GCC_")) and "PATH" not in fault.via:
        cause, summary = (
            Cause.FRAMEWORK_NO_WHEEL,
            f"{framework.label} was built for a newer Linux than this one.",
        )
        steps = (
            Step(
                f"Use an older {framework.name}, a conda build of it, or a newer distribution "
                "or container"
            ),
        )
    else:
        cause, summary = (
            Cause.LIBRARY_SHADOWED,
            f"The {name} that {framework.label} gets is too old for it.",
        )
        steps = restore(situation, framework, [name])
        if (
            "nvJitLink" in name
            and "-packages/" in provider
            and release(framework.toolkit)[:1] == (12,)
        ):
            steps = (packages.install(situation, "Update it", "nvidia-nvjitlink-cu12>=12.9"),)
    return Finding(cause, "error", summary, tuple(evidence), steps, framework=framework.name)


def _cudnn(situation: Situation, framework: Framework) -> Iterator[Finding]:
    library, built = framework.library("libcudnn"), release(framework.cudnn)
    loaded = release(library.version) if library else ()
    if not (library and library.path and loaded and built):
        return
    both = min(len(loaded), len(built), 2)
    # From 7 on a later minor version will do; before that it had to be the same.
    fits = loaded[0] == built[0] and (
        loaded[:both] >= built[:both] if built[0] >= 7 else loaded[:both] == built[:both]
    )
    skipped = (
        framework.name == "torch"
        and situation.facts.variable("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"
    )
    if fits or skipped:
        return
    evidence = [f"{phrases.short(library.path)}, found through {library.via}, is {library.version}"]
    if library.own_soname:
        evidence.append(f"it is really {library.own_soname} under another name")
    steps = restore(situation, framework, [library.soname])
    if library.displaces and library.via in _OVERRULING:
        evidence.append(f"it hides {phrases.short(library.displaces)}")
        instead = shell.displaced(framework, library.path)
        steps = (shell.stop_loading(situation, library.path, library.via, instead),)
    summary = (
        f"{framework.label} was built with cuDNN {dotted(built[:2])}, and gets {library.version}."
    )
    yield Finding(
        Cause.LIBRARY_CUDNN_MISMATCH,
        "error",
        summary,
        tuple(evidence),
        steps,
        framework=framework.name,
    )


def _executable_stack(situation: Situation, framework: Framework) -> Iterator[Finding]:
    tunables = situation.facts.variable("GLIBC_TUNABLES")
    allow = "glibc.rtld.execstack=2"
    paths = [
        library.path for library in _needed(framework) if library.executable_stack and library.path
    ]
    if paths and release(situation.host.glibc) >= (2, 41) and allow not in (tunables or ""):
        yield Finding(
            Cause.LIBRARY_EXEC_STACK,
            "error",
            f"glibc {situation.host.glibc} refuses to load "
            f"{phrases.listed(map(phrases.base, paths), 3)}, which asks for an executable stack.",
            tuple(
                f"{phrases.short(path)} has an executable GNU_STACK header, or none"
                for path in paths[:3]
            ),
            (
                shell.export(
                    "GLIBC_TUNABLES",
                    ":".join(filter(None, [tunables, allow])),
                    "Allow it in this shell",
                ),
                Step(f"Or update {framework.distribution}; later builds do not ask for it").doing(
                    Remark()
                ),
            ),
            framework=framework.name,
        )


def _optional(situation: Situation, framework: Framework) -> Iterator[Finding]:
    names = [x.soname for x in framework.libraries if x.need == "optional" and x.path is None]
    if names:
        summary = (
            f"{framework.label} runs without {phrases.listed(names)}; only the functions that use "
            "them will fail."
        )
        if names[0].startswith("libnvinfer"):
            summary = (
                "TensorRT is absent. It is optional, and TensorFlow's warning about it is harmless."
            )
        evidence = (f"not found: {phrases.listed(names)}",)
        yield Finding(
            Cause.LIBRARY_OPTIONAL_MISSING, "info", summary, evidence, framework=framework.name
        )
