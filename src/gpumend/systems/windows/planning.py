"""What a plan needs to know of Windows."""

from gpumend.model.names import System
from gpumend.planner.interfaces import SystemPlanning

PART = SystemPlanning(
    "Windows",
    native_title="native Windows",
    wheels=System.WINDOWS,
    shell="powershell",
    fallbacks=(System.WSL, System.LINUX),
    markers={
        "sys_platform": "win32",
        "platform_system": "Windows",
        "os_name": "nt",
        "platform_machine": "AMD64",
    },
)
