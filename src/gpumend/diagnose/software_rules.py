"""The rules about software that hold for every program."""

from gpumend.diagnose import builds, defects, incomplete, libraries, toolkits, visibility
from gpumend.diagnose.stages import Stage, Stages
from gpumend.programs.torch import companions

STAGES: Stages = {
    Stage.BUILD: (
        builds.source_tree,
        builds.obsolete,
        builds.conflicts,
        builds.cannot_use_card,
        builds.other_python,
    ),
    Stage.DEFECTS: (defects.known_defects,),
    Stage.LIBRARIES: (libraries.libraries, defects.mkl, companions.companions),
    Stage.PACKAGES: (incomplete.incomplete,),
    Stage.SETTINGS: (visibility.jax_platforms,),
    Stage.TOOLS: (toolkits.xla_tools, builds.broken_interpreter),
    Stage.SURROUNDINGS: (builds.shared_folders, toolkits.build_tools),
}
