"""One computation in each of CUDA's libraries, in gpumend's own Python.

The calls are those that ZLUDA implements. Some others, such as cublasLtGetVersion, abort there.
"""

import ctypes
import os
import struct
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p

from .ptx import Ptx, load

if False:
    from typing import Any

# For each: its DLL, its soname, and its statuses for NOT_SUPPORTED.
_LIBRARIES = {
    "cublas": ("cublas64_12.dll", "libcublas.so.12", (15,)),
    "cublaslt": ("cublasLt64_12.dll", "libcublasLt.so.12", (15,)),
    "cusparse": ("cusparse64_12.dll", "libcusparse.so.12", (10,)),
    "cufft": ("cufft64_11.dll", "libcufft.so.11", (14, 16)),
    "cudnn": ("cudnn64_9.dll", "libcudnn.so.9", range(3000, 4000)),
}
_ONE, _ZERO = byref(c_float(1)), byref(c_float(0))
_FLOAT = _PLAIN = _NCHW = _FROM_ZERO = _DEFAULT_ALGORITHM = 0
_COMPUTE_32F, _INDEX_32I, _BY_COLUMNS, _CROSS_CORRELATION = 68, 2, 1, 1
_COMPLEX, _FORWARD = 0x29, -1
_UNWRITTEN = struct.pack("f", 7777)
_DEVICE_COUNT = ("?device_count@cuda@torch@@YA_KXZ", "_ZN5torch4cuda12device_countEv")


class _Library(object):
    def __init__(self, library, prefix, refusals=()):
        # type: (Any, str, Any) -> None
        self._library, self._prefix, self._refusals = library, prefix, refusals

    def call(self, name, *arguments):
        # type: (str, *Any) -> None
        name = self._prefix + name
        if not hasattr(self._library, name):
            raise NotImplementedError("it does not export " + name)
        status = getattr(self._library, name)(*arguments)
        if status in self._refusals:
            raise NotImplementedError("%s returns NOT_SUPPORTED (%d)" % (name, status))
        if status:
            raise RuntimeError("%s returns the status %d" % (name, status))

    def make(self, name, *arguments):
        # type: (str, *Any) -> Any
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle


def _wide(*numbers):
    # type: (*int) -> list[Any]
    return [c_int64(number) for number in numbers]


class Computations(object):
    def __init__(self):
        # type: () -> None
        self._driver = Ptx()
        self._driver.open(0)
        self._held = []  # type: list[Any]

    def _hold(self, data):
        # type: (bytes) -> Any
        self._held.append(self._driver.hold(data, [len(data) // 4], "fp32"))
        return self._held[-1].memory.address

    def _output(self, count):
        # type: (int) -> Any
        address = self._hold(_UNWRITTEN * count)
        self._result = self._held[-1]
        return address

    def _workspace(self, size):
        # type: (int) -> Any
        return self._hold(b"\0" * (size + 4))

    def compute(self, blobs, library, sizes, folder=None):
        # type: (list[bytes], str, list[int], Any) -> tuple[dict[str, Any], list[bytes]]
        reply = {"device": self._driver.devices(False)[0]}
        if library == "libtorch":
            return reply, [torch_product(_start_torch(folder), "cuda", blobs, *sizes)]
        if library == "driver":
            self._driver.select(0, False)
            shapes = (sizes[:2], sizes[1:])
            inputs = [self._driver.hold(b, shape, "fp32") for b, shape in zip(blobs, shapes)]
            self._result = self._driver.evaluate("matmul", inputs, None)[0]
        else:
            dll, soname, refusals = _LIBRARIES[library]
            prefix = library.replace("lt", "Lt")
            addresses = [self._hold(blob) for blob in blobs]
            sizes = sizes + [len(blobs[0]) // 4] * (library == "cusparse")
            getattr(self, "_" + library)(
                _Library(load(dll, soname), prefix, refusals), *(addresses + sizes)
            )
        self._driver.wait()
        return reply, [self._driver.fetch(self._result)]

    # These libraries go by columns, so that B times A there is A times B by rows.
    def _cublas(self, blas, a, b, rows, inner, columns):
        # type: (_Library, Any, Any, int, int, int) -> None
        handle, c = blas.make("Create_v2"), self._output(rows * columns)
        shape = (_PLAIN, _PLAIN, columns, rows, inner)
        blas.call("Sgemm_v2", handle, *(shape + (_ONE, b, columns, a, inner, _ZERO, c, columns)))

    def _cublaslt(self, blas, a, b, rows, inner, columns):
        # type: (_Library, Any, Any, int, int, int) -> None
        handle, c = blas.make("Create"), self._output(rows * columns)
        product = blas.make("MatmulDescCreate", _COMPUTE_32F, _FLOAT)
        of_b, of_a, of_c = (
            blas.make("MatrixLayoutCreate", _FLOAT, *_wide(down, across, down))
            for down, across in ((columns, inner), (inner, rows), (columns, rows))
        )
        best, count = (c_size_t * 12)(), c_int()  # an algorithm, then its workspace's size
        layouts = (of_b, of_a, of_c, of_c, blas.make("MatmulPreferenceCreate"))
        blas.call("MatmulAlgoGetHeuristic", handle, product, *(layouts + (1, best, byref(count))))
        if not count.value:
            raise NotImplementedError("it has no algorithm for a float32 product")
        operands = (_ONE, b, of_b, a, of_a, _ZERO, c, of_c, c, of_c)
        work = (best, self._workspace(best[8]), c_size_t(best[8]), None)
        blas.call("Matmul", handle, product, *(operands + work))

    def _cusparse(self, sparse, down, across, values, b, rows, inner, columns, count):
        # type: (_Library, Any, Any, Any, Any, int, int, int, int) -> None
        handle, size = sparse.make("Create"), c_size_t()
        entries = [down, across, values, _INDEX_32I, _FROM_ZERO, _FLOAT]
        of_a = sparse.make("CreateConstCoo", *(_wide(rows, inner, count) + entries))
        of_b, of_c = (
            sparse.make(
                "CreateDnMat", *(_wide(height, columns, height) + [data, _FLOAT, _BY_COLUMNS])
            )
            for height, data in ((inner, b), (rows, self._output(rows * columns)))
        )
        job = (handle, _PLAIN, _PLAIN, _ONE, of_a, of_b, _ZERO, of_c, _FLOAT, _DEFAULT_ALGORITHM)
        sparse.call("SpMM_bufferSize", *(job + (byref(size),)))
        work = self._workspace(size.value)
        for name in ("SpMM_preprocess", "SpMM"):
            sparse.call(name, *(job + (work,)))

    def _cufft(self, fft, signal, count):
        # type: (_Library, Any, int) -> None
        plan = c_int()
        fft.call("Plan1d", byref(plan), count, _COMPLEX, 1)
        fft.call("ExecC2C", plan, signal, self._output(2 * count), _FORWARD)

    def _cudnn(self, dnn, x, w, batch, channels, filters, side):
        # type: (_Library, Any, Any, int, int, int, int) -> None
        handle, y = dnn.make("Create"), self._output(batch * filters * side * side)
        kinds = ("Tensor", "Filter", "Convolution", "Tensor")
        of_x, of_w, how, of_y = parts = tuple(dnn.make("Create%sDescriptor" % k) for k in kinds)
        for tensor, depth in ((of_x, channels), (of_y, filters)):
            dnn.call("SetTensor4dDescriptor", tensor, _NCHW, _FLOAT, batch, depth, side, side)
        dnn.call("SetFilter4dDescriptor", of_w, _FLOAT, _NCHW, filters, channels, 3, 3)
        dnn.call("SetConvolution2dDescriptor", how, 1, 1, 1, 1, 1, 1, _CROSS_CORRELATION, _FLOAT)
        best, count, size = (c_int * 12)(), c_int(), c_size_t()  # it begins with the algorithm
        dnn.call("GetConvolutionForwardAlgorithm_v7", handle, *(parts + (1, byref(count), best)))
        if not count.value:
            raise NotImplementedError("it has no algorithm for a float32 convolution")
        dnn.call("GetConvolutionForwardWorkspaceSize", handle, *(parts + (best[0], byref(size))))
        work = (best[0], self._workspace(size.value), size)
        dnn.call(
            "ConvolutionForward", handle, *((_ONE, of_x, x, of_w, w, how) + work + (_ZERO, of_y, y))
        )


def _start_torch(folder):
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


def torch_product(library, device, blobs, rows, inner, columns):
    # type: (Any, str, list[bytes], int, int, int) -> bytes
    """Through the C interface that LibTorch has for compiled models."""
    torch, dtype = _Library(library, "aoti_torch_"), library.aoti_torch_dtype_float32()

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


create = Computations
