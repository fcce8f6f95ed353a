"""What a plan needs to know of WSL."""

from gpumend.model.names import System
from gpumend.planner.interfaces import SystemPlanning

PART = SystemPlanning("WSL 2", fallbacks=(System.LINUX,))
