import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumend.vendors.amd.masks import hip_mask, rocr_mask
from gpumend.vendors.nvidia.visibility import cuda_mask

UUIDS = ["GPU-aa11", "GPU-aa22", "GPU-bb33"]


@pytest.mark.parametrize(
    ("value", "cuda", "rocr", "hip"),
    [
        ("", [], [], []),
        ("-1", [], [], []),
        ("all", [], [], []),
        ("2,0", [2, 0], [2, 0], [2, 0]),
        ("0,2,-1,1", [0, 2], [0, 2], [0, 2]),
        ("0,3,1", [0], [0], [0]),
        ("0, 1", [0, 1], [0, 1], [0]),
        ("0,0,1", [], [0], [0, 1]),
        ("1gpu", [1], [], []),
        ('"1"', [], [], [1]),
        ("0x2", [0], [2], []),
        ("GPU-b,GPU-aa2", [2, 1], [2, 1], [2, 1]),
        ("GPU-aa", [], [], [0]),
    ],
)
def test_each_runtime_reads_a_mask_in_its_own_way(value, cuda, rocr, hip):
    assert [read(value, UUIDS) for read in (cuda_mask, rocr_mask, hip_mask)] == [cuda, rocr, hip]


def test_what_only_the_driver_can_tell():
    assert cuda_mask("MIG-1234", UUIDS) is None
    assert cuda_mask("GPU-aa11", [None]) is None


@given(st.text('0123456789,- xGPUab"²', max_size=20))
def test_a_mask_leaves_distinct_real_devices(value):
    for read in (cuda_mask, rocr_mask, hip_mask):
        visible = read(value, UUIDS)
        assert len(set(visible)) == len(visible)
        assert set(visible) <= {0, 1, 2}
