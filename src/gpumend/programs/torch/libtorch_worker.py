"""One matrix product in LibTorch, for `zluda check`. It runs in gpumend's own Python."""

import ctypes
import os
from ctypes import byref, c_int64, c_void_p

from gpumend.workloads.cuda_libraries import CLibrary
from gpumend.workloads.ptx import Ptx, load

if False:
    from typing import Any

_DEVICE_COUNT = ("?device_count@cuda@torch@@YA_KXZ", "_ZN5torch4cuda12device_countEv")


def _start(folder):
    # type: (str) -> Any
    """ZLUDA's libraries come first, since one that is loaded answers to its name."""
    own = os.path.join(folder, "lib")
    for name in sorted(os.listdir(own)):
        is_ours = os.path.isfile(os.path.join(os.environ["GPUMEND_ZLUDA"], name))
        if is_ours and name.startswith(("cublas", "cusparse", "cufft")):
            load(name, name)
    torch = load("torch_cpu.dll", "libtorch_cpu.so", own)
    load("torch_cuda.dll", "libtorch_cuda.so", own)
    count = next((getattr(torch, name) for name in _DEVICE_COUNT if hasattr(torch, name)), None)
    if count is None:
        raise NotImplementedError("it loads, and exports no way to count devices")
    if not count():
        raise RuntimeError("it loads, and counts no device")
    if not hasattr(torch, "aoti_torch_mm_out"):
        raise NotImplementedError("it counts %d device(s), and exports no way to compute" % count())
    return torch


def product(library, device, blobs, rows, inner, columns):
    # type: (Any, str, list[bytes], int, int, int) -> bytes
    """Multiplies through the C interface that LibTorch has for compiled models."""
    torch, dtype = CLibrary(library, "aoti_torch_"), library.aoti_torch_dtype_float32()

    def empty(shape, place):
        # type: (tuple[int, int], str) -> Any
        tensor, kind = c_void_p(), getattr(library, "aoti_torch_device_type_" + place)()
        layout = ((c_int64 * 2)(*shape), (c_int64 * 2)(shape[1], 1))
        torch.call("empty_strided", c_int64(2), *(layout + (dtype, kind, 0, byref(tensor))))
        return tensor

    shapes = ((rows, inner), (inner, columns), (rows, columns))
    here, there = ([empty(shape, place) for shape in shapes] for place in ("cpu", device))
    addresses = [c_void_p() for _ in shapes]
    for tensor, address in zip(here, addresses):
        torch.call("get_data_ptr", tensor, byref(address))
    for number, blob in enumerate(blobs):
        ctypes.memmove(addresses[number], blob, len(blob))
        torch.call("copy_", there[number], here[number], 0)
    torch.call("mm_out", there[2], there[0], there[1])
    torch.call("copy_", here[2], there[2], 0)
    return ctypes.string_at(addresses[2], 4 * rows * columns)


class Computation:
    def compute(self, blobs, folder, sizes):
        # type: (list[bytes], str, list[int]) -> tuple[dict[str, Any], list[bytes]]
        driver = Ptx()
        driver.open(0)
        reply = {"device": driver.devices(False)[0]}
        return reply, [product(_start(folder), "cuda", blobs, *sizes)]


create = Computation
