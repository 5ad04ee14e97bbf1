"""
The programs that containers.py runs: `container_cases.py FRAMEWORK PAUSE_SECONDS`.

Each prints the GPU's size as it sees it, and then serves requests until its input ends.
"""
import ctypes
import select
import sys
import time

LIFETIME_S = 90


def start_torch():
    import torch

    ones = torch.ones(4096, 4096, device="cuda")

    def request():
        product = ones
        for _ in range(8):
            product = product @ ones / 4096
        assert torch.equal(product, ones), "the product is wrong"

    return torch.cuda.mem_get_info()[1], request


def start_double():
    """To the CUDA double, a kernel's address is its time in microseconds."""
    cuda, context, total = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
    assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
                or cuda.cuCtxSetCurrent(context)
                or cuda.cuMemGetInfo_v2(ctypes.byref(ctypes.c_size_t()), ctypes.byref(total)))

    def request():
        for _ in range(8):
            assert not cuda.cuLaunchKernel(ctypes.c_void_p(2500), *[1] * 6, 0, None, None, None)
        assert not cuda.cuStreamSynchronize(None)

    return total.value, request


if __name__ == "__main__":
    size, request = globals()[f"start_{sys.argv[1]}"]()
    request()
    print("size", size, flush=True)
    end = time.monotonic() + LIFETIME_S
    while time.monotonic() < end and not select.select([sys.stdin], [], [], float(sys.argv[2]))[0]:
        request()
