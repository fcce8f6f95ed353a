from dataclasses import replace

from gpumend.measure import parts
from gpumend.measure.rules.speed import why_low
from gpumend.measure.rules.stress import memory_to_take, too_hot
from gpumend.model.machine import Gpu
from gpumend.model.names import Vendor
from gpumend.model.readings import Reading
from gpumend.model.results import Figure
from gpumend.probes.reader import Reader
from gpumend.vendors.amd.sensors import read_card
from tests.conftest import write_tree

GIB = 1 << 30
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


def test_the_peaks_are_the_published_ones():
    def tflops(name, arch, *rest):
        gpu = Gpu("0000:01:00.0", Vendor.NVIDIA, name, arch)
        return parts.of_card(gpu).peak_tflops(gpu, *rest)

    assert round(tflops("GeForce RTX 4090", "sm_89", "bf16", 16384, 2520)) == 165
    assert round(tflops("A100", "sm_80", "tf32", 6912, 1410)) == 156
    assert tflops("GeForce GTX 1660 Ti", "sm_75", "fp16", 1536, 1770) is None
    assert parts.of_card(CARD).peak_bandwidth(CARD) == 512


def test_a_narrow_link_explains_slow_transfers():
    slow = Figure("transfer to", "fp32", "", "GB/s", 3.1, peak=31.5)
    readings = [Reading(pcie_width=4, pcie_gt_per_s=8.0)]
    assert (
        why_low(slow, "transfer", CARD, readings)
        == "the PCIe link has 4 of its 16 lanes and runs at 8 of its 16 GT/s"
    )
    assert why_low(replace(slow, median=26), "transfer", CARD, readings) == ""


def test_stress_leaves_headroom():
    def taken(gpu, **reading):
        return (
            memory_to_take(
                gpu,
                Reading(memory_total_bytes=16 * GIB, memory_used_bytes=GIB, **reading),
                32 * GIB,
            )
            / GIB
        )

    assert 12 < taken(CARD) < 13.5
    assert 10 < taken(CARD, has_display=True) < 11
    assert taken(replace(CARD, integrated=True)) == 8


def test_the_heat_stop_is_not_above_where_a_server_card_holds_itself():
    t4 = Reading(temperature_c=85, temperature_limit_c=93, temperature_max_c=85)
    assert too_hot(t4, None) == "it reached 85 C, and the limit is 85 C"
    assert too_hot(replace(t4, temperature_c=84), None) is None
