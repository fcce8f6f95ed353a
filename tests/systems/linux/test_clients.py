from hypothesis import given
from hypothesis import strategies as st

from gpumend.systems.linux.clients import load_between, parse_fdinfo

FDINFO = (
    "drm-driver:\tamdgpu\ndrm-client-id:\t7\ndrm-pdev:\t0000:02:00.0\n"
    "drm-memory-vram:\t2097152 KiB\ndrm-engine-gfx:\t5 ns\n"
)


@given(
    st.text(), st.integers(0, 2**40), st.sampled_from([("", 1), (" KiB", 1024), (" MiB", 1 << 20)])
)
def test_fdinfo(noise, size, unit):
    client = parse_fdinfo(
        f"{noise}\n{FDINFO}drm-resident-vram:\t{size}{unit[0]}\ndrm-engine-capacity-gfx:\t2\n"
    )
    assert (client.slot, client.memory, client.busy) == (
        "0000:02:00.0",
        size * unit[1],
        {"gfx": 2.5},
    )


def test_load_in_time_and_in_cycles():
    def load(old, new):
        return load_between(*(parse_fdinfo(f"drm-pdev: a\n{text}") for text in (old, new)), 2)

    assert load("drm-engine-gfx: 0 ns", "drm-engine-gfx: 500000000 ns") == 25
    xe = "drm-cycles-ccs: {}\ndrm-total-cycles-ccs: {}\ndrm-engine-capacity-ccs: 4"
    assert load(xe.format(0, 100), xe.format(120, 200)) == 30
