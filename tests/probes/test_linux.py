import glob
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumend.knowledge.kernel_messages import recognise
from gpumend.probes.reader import Reader
from gpumend.probes.toolkits import read_toolkits
from gpumend.systems.linux.blacklists import read_blocks
from gpumend.systems.linux.host import read_host
from gpumend.systems.linux.kernel_log import read_events
from gpumend.systems.linux.modules import read_modules
from gpumend.systems.linux.pci import read_bus
from gpumend.vendors.amd.kfd import read_kfd, with_topology
from tests.conftest import write_tree

CARD = "/sys/bus/pci/devices/0000:0c:00.0"
NODES = "/sys/class/kfd/kfd/topology/nodes"


@pytest.fixture
def machine(tmp_path):
    return lambda files: Reader(str(write_tree(tmp_path, files)))


def test_a_card_is_known_with_no_driver_and_few_files(machine):
    event = "PCI_CLASS=30000\nPCI_ID=1002:73BF\n" + "\0" * 99
    reader = machine({f"{CARD}/uevent": event, f"{CARD}/revision": "0xc0\n\0\0"})
    (gpu,) = read_bus(reader).gpus
    assert (gpu.name, gpu.arch, gpu.module) == ("Radeon RX 6900 XT", "gfx1030", None)
    assert (gpu.link_width, gpu.memory_total, reader.gaps) == (None, None, [])


def test_audio_functions_and_server_consoles_are_not_gpus(machine):
    files = {f"{CARD}/uevent": "PCI_CLASS=40300\nPCI_ID=10DE:1AEF"}
    files["/sys/bus/pci/devices/0000:02:00.0/uevent"] = "PCI_CLASS=30000\nPCI_ID=1A03:2000"
    assert read_bus(machine(files)).gpus == ()


@pytest.mark.parametrize(("status", "on_bus"), [("active", False), ("suspended", True)])
def test_a_sleeping_card_has_not_fallen_off_the_bus(machine, status, on_bus):
    files = {"uevent": "PCI_CLASS=30200\nPCI_ID=10DE:2684", "config": b"\xff" * 64}
    files["power/runtime_status"] = status
    (gpu,) = read_bus(machine({f"{CARD}/{k}": v for k, v in files.items()})).gpus
    assert gpu.on_bus is on_bus


def test_no_sysfs_is_unknown_and_not_absent(machine):
    reader = machine({})
    assert read_bus(reader).gpus == ()
    assert [gap.reason for gap in reader.gaps] == ["sysfs is not mounted"]


def test_kfd_orders_by_number_and_names_targets(machine):
    def node(extra, bus):
        return f"simd_count 4\nvendor_id 4098\nlocation_id {bus << 8}\n{extra}"

    nodes = read_kfd(
        machine(
            {
                f"{NODES}/0/properties": "cpu_cores_count 8\nsimd_count 0",
                f"{NODES}/10/properties": node("device_id 29711\ngfx_target_version 90010", 0x63),
                f"{NODES}/2/properties": node("device_id 26720", 0x19),  # an old kernel
            }
        )
    )
    assert [(n.index, n.target, n.slot) for n in nodes] == [
        (2, "gfx900", "0000:19:00.0"),
        (10, "gfx90a", "0000:63:00.0"),
    ]
    assert [gpu.arch for gpu in with_topology((), nodes)] == ["gfx900", "gfx90a"]


def test_blacklists(machine):
    blocks = read_blocks(
        machine(
            {
                "/etc/modprobe.d/a.conf": (
                    "# blacklist amdgpu\r\nblacklist nvidia-drm\ninstall nvidia /bin/false"
                ),
                "/lib/modprobe.d/a.conf": "blacklist amdgpu",  # hidden by the file above
                "/etc/modprobe.d/b.conf.bak": "blacklist amdgpu",
                "/proc/cmdline": "quiet rd.driver.blacklist=nouveau,nova_core",
            }
        )
    )
    assert {name: [b.line for b in found] for name, found in blocks.items()} == {
        "nvidia_drm": [2],
        "nvidia": [3],
        "nouveau": [1],
        "nova_core": [1],
    }


def test_debians_module_names(machine):
    paths = ["updates/dkms/nvidia-current.ko.xz", "kernel/drivers/video/fbdev/nvidia/nvidiafb.ko"]
    files = {f"/lib/modules/6.1/{path}": "" for path in paths}
    files["/lib/modules/6.1/modules.dep"] = "".join(f"{path}:\n" for path in reversed(paths))
    files["/var/lib/dkms/nvidia-current/535.216.01/build/make.log"] = "a.c:1: error: no member\n"
    files["/var/lib/dkms/nvidia-fs/2.17/x"] = ""
    module = read_modules(machine(files), "6.12", {"nvidia"})[0]
    assert [(file.kernel, os.path.basename(file.path)) for file in module.files] == [
        ("6.1", "nvidia-current.ko.xz")
    ]
    assert (module.dkms, module.build_errors) == (
        ("nvidia-current/535.216.01",),
        ("a.c:1: error: no member",),
    )


def test_only_this_boot_counts_and_names_are_dropped(machine):
    lines = [
        "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.",
        "Linux version 6.8.0",
        "NVRM: Xid (PCI:0000:01:00): 13, pid=7, name=secret, Graphics Exception",
    ]
    log = "".join(f"Dec 25 10:00:00 myhost kernel: [ 1.5] {line}\n" for line in lines)
    reader = machine({"/var/log/kern.log": log, "/proc/stat": "btime 1"})
    (event,) = read_events(reader)
    assert (event.detail, event.slot) == ("13", "0000:01:00.0")
    assert event.text == "NVRM: Xid (PCI:0000:01:00): 13, Graphics Exception"
    assert read_events(machine({"/proc/stat": f"btime {int(time.time()) + 99}"})) == ()


@given(st.text(max_size=30), st.integers(0, 9999), st.text(max_size=30))
def test_an_xid_is_recognised_in_any_company(before, code, after):
    assert recognise(f"{before}NVRM: Xid (PCI:0000:3b:00): {code}, {after}").detail == str(code)


FILES = [
    f"{CARD}/{name}"
    for name in (
        "uevent",
        "vendor",
        "revision",
        "numa_node",
        "current_link_speed",
        "max_link_width",
    )
] + [
    f"{NODES}/1/properties",
    "/etc/modprobe.d/a.conf",
    "/etc/os-release",
    "/proc/cmdline",
    "/dev/kmsg",
]
WORDS = [
    "PCI_CLASS=30000\nPCI_ID=10DE:2684\n",
    "simd_count ",
    "location_id ",
    "device_id ",
    "vendor_id ",
    "blacklist ",
    "0x",
    "-1",
    "7",
    "\n",
    "=",
]
content = st.lists(
    st.one_of(st.sampled_from(WORDS).map(str.encode), st.binary(max_size=3)), max_size=12
).map(b"".join)


@given(st.fixed_dictionaries(dict.fromkeys(FILES, content)))
def test_any_content_of_the_kernels_files_is_survived(machine, files):
    reader = machine(files)
    assert len(with_topology(read_bus(reader).gpus, read_kfd(reader))) <= 2
    assert read_host(reader, {}, 0).system == "linux"
    assert all(read_blocks(reader).values())
    assert read_events(reader) == ()


def test_toolkits(machine):
    reader = machine(
        {
            "/usr/local/cuda-8.0/version.txt": "CUDA Version 8.0.61",
            "/opt/cuda/include/cuda_runtime_api.h": "#define CUDART_VERSION  12040",
            "/opt/cuda/include/crt/host_config.h": "#if __GNUC__ > 13",
            "/opt/rocm/.info/version": "6.2.0-66",
        }
    )
    found = read_toolkits(reader, {"CUDA_HOME": "/opt/cuda", "PATH": ""}, None)
    assert [(t.version, t.selected_by, t.max_gcc) for t in found] == [
        ("12.4", "CUDA_HOME", 13),
        ("8.0", None, None),
        ("6.2.0", "default", None),
    ]


names = st.text("ab.1", min_size=1, max_size=3).filter(lambda name: name.strip("."))


@given(
    st.sets(names, max_size=5),
    st.lists(st.sampled_from(["a", "b", ".", "*", "?", "[0-9]"]), min_size=1, max_size=4),
)
def test_patterns_match_as_in_the_glob_module(tmp_path_factory, files, pieces):
    folder = write_tree(tmp_path_factory.mktemp("glob"), {f"d/{name}": "" for name in files})
    pattern = "*/" + "".join(pieces)
    assert Reader().glob(str(folder), pattern) == sorted(glob.glob(f"{folder}/{pattern}"))
