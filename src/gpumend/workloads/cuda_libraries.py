"""One computation in each of CUDA's libraries, in gpumend's own Python.

The calls are those that ZLUDA implements. Some others, such as cublasLtGetVersion, abort there.
"""

import ctypes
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


class CLibrary(object):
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

    def compute(self, blobs, library, sizes):
        # type: (list[bytes], str, list[int]) -> tuple[dict[str, Any], list[bytes]]
        reply = {"device": self._driver.devices(False)[0]}
        if library == "driver":
            self._driver.select(0, False)
            shapes = (sizes[:2], sizes[1:])
            inputs = [self._driver.hold(b, shape, "fp32") for b, shape in zip(blobs, shapes)]
            self._result = self._driver.evaluate("matmul", inputs, None)[0]
        else:
            dll, soname, refusals = _LIBRARIES[library]
            prefix = library.replace("lt", "Lt")
            addresses = [self._hold(blob) for blob in blobs]
            if library == "cusparse":  # it also takes the number of values
                sizes = sizes + [len(blobs[0]) // 4]
            getattr(self, "_" + library)(
                CLibrary(load(dll, soname), prefix, refusals), *(addresses + sizes)
            )
        self._driver.wait()
        return reply, [self._driver.fetch(self._result)]

    # These libraries go by columns, so that B times A there is A times B by rows.
    def _cublas(self, blas, a, b, rows, inner, columns):
        # type: (CLibrary, Any, Any, int, int, int) -> None
        handle, c = blas.make("Create_v2"), self._output(rows * columns)
        shape = (_PLAIN, _PLAIN, columns, rows, inner)
        blas.call("Sgemm_v2", handle, *(shape + (_ONE, b, columns, a, inner, _ZERO, c, columns)))

    def _cublaslt(self, blas, a, b, rows, inner, columns):
        # type: (CLibrary, Any, Any, int, int, int) -> None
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
        # type: (CLibrary, Any, Any, Any, Any, int, int, int, int) -> None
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
        # type: (CLibrary, Any, int) -> None
        plan = c_int()
        fft.call("Plan1d", byref(plan), count, _COMPLEX, 1)
        fft.call("ExecC2C", plan, signal, self._output(2 * count), _FORWARD)

    def _cudnn(self, dnn, x, w, batch, channels, filters, side):
        # type: (CLibrary, Any, Any, int, int, int, int) -> None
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


create = Computations
