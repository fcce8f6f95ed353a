"""How a driver is installed on Windows."""

from __future__ import annotations

from gpumend.diagnose.system_commands import SystemCommands
from gpumend.knowledge.tables import rows
from gpumend.model.findings import Step
from gpumend.model.names import Vendor


class WindowsCommands(SystemCommands):
    def driver_steps(self, vendor: Vendor, versions: str = "") -> tuple[Step, ...]:
        row = next(r for r in rows("systems/windows/drivers", "drivers") if r["vendor"] == vendor)
        return (
            Step(f"{row['install']} ({versions})" if versions else row["install"]),
            Step(f"Should the screen stay black: {row['way_back']}"),
        )


PART = WindowsCommands()
