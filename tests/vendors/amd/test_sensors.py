from gpumend.measure import parts
from gpumend.model.machine import Gpu
from gpumend.probes.reader import Reader
from gpumend.vendors.amd.sensors import read_card
from tests.conftest import write_tree

CARD = Gpu(
    "0000:01:00.0", "amd", "Radeon RX 6800 XT", "gfx1030", link_max_width=16, link_max_speed=16.0
)


def test_an_amd_cards_files(tmp_path):
    sensors = {
        "temp1_input": 61000,
        "temp1_crit": 100000,
        "temp2_input": 109000,
        "temp2_crit": 110000,
    }
    sensors |= {
        "power1_input": 120_000_000,
        "power1_cap": 255_000_000,
        "freq1_input": 2_100_000_000,
    }
    files = {f"card/hwmon/hwmon3/{name}": f"{value}\n" for name, value in sensors.items()}
    files["card/pp_dpm_sclk"] = "0: 500Mhz *\n1: 2250Mhz\n"
    files["card/drm/card0/card0-DP-1/status"] = "connected\n"
    files["sys/class/kfd/kfd/topology/nodes/1/properties"] = "simd_count 144\nsimd_per_cu 2\n"
    found = read_card("/card", 1, Reader(str(write_tree(tmp_path, files))))
    assert (found.temperature_c, found.hotspot_c, found.power_w, found.clock_mhz) == (
        61,
        109,
        120,
        2100,
    )
    assert (found.throttled, found.has_display, found.load_percent) == (("heat",), True, None)
    assert (
        round(parts.of_card(CARD).peak_tflops(CARD, "fp32", found.cores, found.top_clock_mhz), 1)
        == 20.7
    )
    assert parts.of_card(CARD).peak_bandwidth(CARD) == 512
