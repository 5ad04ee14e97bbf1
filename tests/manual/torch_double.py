"""
A test double of the few parts of PyTorch that the manual's examples use. Every operation launches
a short kernel on the CUDA double and computes nothing. The examples thus run under the gate, and
their use of gpuarb is tested. Their use of PyTorch is not.
"""
import contextlib
import ctypes
import threading
import types
from ctypes import byref, c_size_t, c_void_p

KERNEL_US = 200
MODEL_BYTES = 8 << 20
driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
current = threading.local()


def call(function, *arguments):
    if result := driver.cuCtxSetCurrent(context) or function(*arguments):
        raise RuntimeError(f"CUDA error {result} in {function.__name__}")


class Stream:
    def __init__(self):
        handle = c_void_p()
        call(driver.cuStreamCreateWithPriority, byref(handle), 1, 0)
        self.cuda_stream = handle.value

    def synchronize(self):
        call(driver.cuStreamSynchronize, c_void_p(self.cuda_stream))


@contextlib.contextmanager
def use_stream(stream):
    current.stream = stream.cuda_stream
    yield
    current.stream = None


def synchronize():
    call(driver.cuCtxSynchronize)


def operate(*arguments, **options):
    stream = c_void_p(getattr(current, "stream", None))
    call(driver.cuLaunchKernel, c_void_p(KERNEL_US), 1, 1, 1, 1, 1, 1, 0, stream, None, None)
    return Tensor()


class Tensor:
    """Stands for a tensor, a layer, a model or a function."""
    __call__ = __add__ = __sub__ = __mul__ = __rmul__ = __matmul__ = operate

    def __getattr__(self, name):
        return Tensor()

    def __iter__(self):
        return iter([Tensor()])

    def cuda(self):
        """Takes device memory, so that the program has something to evict."""
        call(driver.cuMemAlloc_v2, byref(c_void_p()), c_size_t(MODEL_BYTES))
        return self

    def item(self):
        synchronize()
        return 0.0


def __getattr__(name):
    return Tensor()


inference_mode = no_grad = contextlib.nullcontext
cuda = types.SimpleNamespace(Stream=Stream, stream=use_stream, synchronize=synchronize,
                             is_available=lambda: True)
if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(byref(context), 0):
    raise RuntimeError("the CUDA double did not start")
