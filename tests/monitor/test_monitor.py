"""`monitor` on staged cards, and in a real pseudo-terminal."""

import csv
import json
import socket
import urllib.request

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from rich.cells import cell_len

from gpumend.model.errors import InputError
from gpumend.model.monitor import CardSample, GpuProcess, Instance, MachineSample
from gpumend.monitor.export import Prometheus
from gpumend.monitor.log import SampleLog
from gpumend.render.dashboard import Dashboard
from tests.rig.staging import script

NASTY = '=HYPERLINK("x")[red]<b>\x1b]0;t\x07\n\u202e"'
FDINFO = "drm-driver:\tamdgpu\ndrm-client-id:\t7\ndrm-pdev:\t0000:02:00.0\ndrm-memory-vram:\t2097152 KiB\ndrm-engine-gfx:\t5 ns\n"
MIXED = {
    "gpus": ["rtx4090", "rx7900xtx"],
    "driver": "580.95.05",
    "env": "empty",
    "quirks": ["COMPUTE"],
    "setup": rf"""
    card=/sys/bus/pci/devices/0000:02:00.0
    put $card/gpu_busy_percent 37; put $card/hwmon/hwmon1/temp1_input 53000; put $card/hwmon/hwmon1/pwm1 51
    put /proc/4242/comm python; printf 'python\0train.py\0--token=s3cret\0[red]\033[2J' >/proc/4242/cmdline
    mkdir /proc/4242/fd
    for n in 5 6; do ln -s /dev/dri/renderD129 /proc/4242/fd/$n; put /proc/4242/fdinfo/$n '{FDINFO}'; done
    put /tmp/sensors 'load 83\nused 6144\npid 4242\nreasons 4'
    chown -R user /tmp/sensors /proc/4242 /sys/devices /sys/bus/pci/devices
    """,
}


def once(before="", machine=MIXED, status=0):
    said = script(machine, f"{before}\nends {status} gpus gpumend monitor --json --timeout 3")
    return json.loads(said[said.index("{") :])["gpus"]


def test_both_vendors_together():
    nvidia, amd = once()
    wanted = {"name": "GeForce RTX 4090", "load_percent": 83, "memory_total_bytes": 24 << 30}
    wanted |= {
        "memory_used_bytes": 6 << 30,
        "temperature_c": 60,
        "power_w": 300,
        "power_cap_w": 450,
    }
    wanted |= {
        "clock_mhz": 2400,
        "fan_percent": 45,
        "pcie_gt_per_s": 16,
        "throttled": ["power cap"],
    }
    assert {key: nvidia[key] for key in wanted} == wanted
    assert (amd["load_percent"], amd["temperature_c"], amd["fan_percent"], amd["power_w"]) == (
        37,
        53,
        20,
        None,
    )
    found = [
        (p["name"], p["user"], p["memory_bytes"])
        for card in (nvidia, amd)
        for p in card["processes"]
    ]
    assert found == [("python", "user", 3 << 30), ("python", "user", 2 << 30)]
    assert "s3cret" not in json.dumps(nvidia)


def test_mig_and_unified_memory():
    parts = once("echo 'mig 2' >>/tmp/sensors")[0]["instances"]
    assert [(part["id"], part["memory_total_bytes"]) for part in parts] == [
        (1, 40 << 30),
        (2, 10 << 30),
    ]
    card = once("echo 'unified 1' >>/tmp/sensors")[0]
    with open("/proc/meminfo") as file:
        assert (card["unified_memory"], card["memory_total_bytes"]) == (
            True,
            int(file.read().split()[1]) << 10,
        )


def test_a_hung_driver_holds_up_no_other_card_and_cards_may_vanish():
    said = script(
        MIXED,
        """
        /tmp/gpumend monitor --interval 0.1 --log log.jsonl & watcher=$!
        seen() { until tail -n 1 log.jsonl 2>/dev/null | grep -q "$1"; do sleep 0.1; done; }
        seen '"state": "ok".*"state": "ok"'
        echo 'lost 1' >>/tmp/sensors; seen '"state": "gone".*"state": "ok"'
        echo 'hang 1' >>/tmp/sensors; seen '"state": "not-answering".*"load_percent": 37'
        rm /sys/bus/pci/devices/0000:02:00.0; seen '"not-answering".*"state": "gone"'
        kill $watcher; wait $watcher; echo ended
        """,
        timeout=60,
    )
    assert said.endswith("ended")


def test_the_live_screen_in_a_terminal():
    watch = r"""
import os, pty, pyte, fcntl, struct, termios, sys
pid, terminal = pty.fork()
if not pid:
    os.execve("/tmp/gpumend", ["gpumend", "monitor", "--interval", "0.2"], {**os.environ, "TERM": "xterm-256color"})
for columns, rows, wanted in ((80, 24, "train.py"), (200, 50, "[2J"), (44, 8, "\n 1 Radeon")):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    stream = pyte.ByteStream(screen := pyte.Screen(columns, rows))
    while wanted not in "\n".join(screen.display):
        stream.feed(os.read(terminal, 1 << 16))
    print("\n".join(screen.display))
os.write(terminal, b"q")
try:
    while os.read(terminal, 1 << 16): pass
except OSError:
    sys.exit(os.waitpid(pid, 0)[1])
"""
    said = script(MIXED, '"$TEST_PYTHON" -c "$WATCH"', WATCH=watch, timeout=60)
    assert "throttled by power cap" in said
    assert r"[red]\x1b[2J" in said


def sample(name=NASTY, cards=1, **values):
    busy = (GpuProcess(1, name, name, 1 << 30, 5, command=name),)
    gpus = (
        CardSample(n, name, "amd", "0000:01:00.0", processes=busy, **values) for n in range(cards)
    )
    return MachineSample("now", tuple(gpus))


@settings(max_examples=30)
@given(
    st.integers(20, 250),
    st.integers(5, 70),
    st.integers(1, 16),
    st.text(max_size=60),
    st.booleans(),
)
def test_every_size_is_filled_and_never_overrun(width, height, cards, name, has_sensors):
    sensors = {
        "load_percent": 50,
        "memory_total_bytes": 9,
        "memory_used_bytes": 3,
        "temperature_c": 70,
    }
    sensors |= {"power_w": 9, "instances": (Instance(1, name),), "throttled": ("heat",)}
    (dashboard := Dashboard()).take(sample(name, cards, **(sensors if has_sensors else {})))
    lines = ["".join(text for text, _ in line) for line in dashboard.lines(width, height)]
    assert all(
        line.isprintable() and sum(map(cell_len, line)) <= width + len(name) for line in lines
    )
    assert name.strip() or {cell_len(line) for line in lines} <= {width, width - 1}
    assert next(n for n, line in enumerate(lines) if line.startswith("\u256d\u2500 proc")) <= max(
        height, cards + 1
    )


def test_names_stay_text_in_logs_and_metrics(tmp_path):
    for name in ("a.csv", "a.jsonl", "a.csv"):
        SampleLog(str(tmp_path / name)).take(sample(load_percent=50))
    with open(tmp_path / "a.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"][:2], row["name"].isprintable(), row["load_percent"]) for row in rows] == [
        ("'=", True, "50")
    ] * 2
    assert json.loads((tmp_path / "a.jsonl").read_text())["gpus"][0]["name"] == NASTY
    (tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(InputError, match="something else"):
        SampleLog(str(tmp_path / "notes.csv"))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (exporter := Prometheus(str(port))).take(sample(load_percent=50))
    assert exporter.host == "127.0.0.1"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    load = next(text_string_to_metric_families(page)).samples[0]
    assert (load.name, load.value, load.labels["name"][:15]) == (
        "gpumend_load_ratio",
        0.5,
        NASTY[:15],
    )


def test_a_container_with_one_card_of_two_on_an_old_driver():
    setup = "touch /.dockerenv; cp -a /sys/devices/pci0000:00/0000:0{1,2}:00.0"
    setup += "; ln -s /sys/devices/pci0000:00/0000:02:00.0 /sys/bus/pci/devices/"
    machine = {**MIXED, "gpus": ["rtx3090"], "quirks": ["COMPUTE", "BEFORE_510"], "setup": setup}
    cards = once("printf 'pid 7\\nused 500\\n' >/tmp/sensors; gpumend monitor >/dev/null", machine)
    assert [card["state"] for card in cards] == ["ok", "withheld"]
    assert (cards[0]["processes"][0]["pid"], cards[0]["memory_used_bytes"]) == (7, 500 << 20)


def test_the_drivers_reserve_is_not_called_used():
    card = once("printf 'used 500\\nreserved 300\\n' >>/tmp/sensors")[0]
    assert card["memory_used_bytes"] == 200 << 20
