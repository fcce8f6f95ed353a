from gpumend.measure import parts
from gpumend.model.machine import Gpu
from gpumend.model.names import Vendor


def test_the_peaks_are_the_published_ones():
    def tflops(name, arch, *rest):
        gpu = Gpu("0000:01:00.0", Vendor.NVIDIA, name, arch)
        return parts.of_card(gpu).peak_tflops(gpu, *rest)

    assert round(tflops("GeForce RTX 4090", "sm_89", "bf16", 16384, 2520)) == 165
    assert round(tflops("A100", "sm_80", "tf32", 6912, 1410)) == 156
    assert tflops("GeForce GTX 1660 Ti", "sm_75", "fp16", 1536, 1770) is None
