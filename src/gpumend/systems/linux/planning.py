"""What a plan needs to know of Linux."""

from gpumend.planner.interfaces import SystemPlanning

PART = SystemPlanning("Linux")
