from gpumend.model.monitor import GpuProcess
from gpumend.systems.windows.counters import interpret


def test_windows_counters():
    card = "luid_0x00000000_0x0000D1A5_phys_0"
    engines = {f"pid_8_{card}_eng_0_engtype_3D": 20.0, f"pid_9_{card}_eng_0_engtype_3D": 15.0}
    engines |= {
        f"pid_9_{card}_eng_2_engtype_Compute 0": 30.0,
        "pid_9_luid_0x00000000_0x00000001_phys_0_eng_0": 99.0,
    }
    reading, processes = interpret(0xD1A5, 100, [engines, {card: 60.0}, {f"pid_9_{card}": 50.0}])
    assert (reading.load_percent, reading.memory_used_bytes, processes) == (
        35,
        60,
        [GpuProcess(9, None, None, 50, 30)],
    )
