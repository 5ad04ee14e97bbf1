"""Small unmodified GPU programs for frameworks.py: `framework_cases.py CASE`.

Each prints a digest of its results, then lives until its input ends, so that its queue can be seen.
"""
import ctypes
import hashlib
import select
import sys

STEPS = 10
PIECE = 64 << 20
held = []  # memory that a case keeps until it ends


def torch_model():
    import torch
    from torch import nn

    torch.manual_seed(1)
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3),
                          nn.ReLU(), nn.Flatten(), nn.Linear(32 * 28 * 28, 10))
    return torch, model.cuda()


def train(torch, model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    for batch in batches:
        optimizer.zero_grad()
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
    return [weights.detach().cpu().numpy() for weights in model.parameters()]


def torch_eager():
    torch, model = torch_model()
    results = train(torch, model, torch.randn(STEPS, 64, 3, 32, 32))
    with torch.cuda.stream(torch.cuda.Stream()):
        large = torch.randn(5_000_001).cuda()
        return results + [(large.clone() * 3).cpu().numpy()]


def torch_graph():
    torch, model = torch_model()
    model.eval()
    batch, graph, results = torch.zeros(8, 3, 32, 32).cuda(), torch.cuda.CUDAGraph(), []
    with torch.inference_mode():
        model(batch)
        with torch.cuda.graph(graph):
            output = model(batch)
        for _ in range(STEPS):
            batch.copy_(torch.randn(batch.shape))
            graph.replay()
            results.append(output.cpu().numpy())
    return results


def torch_compile():
    import torch

    step = torch.compile(lambda values: torch.sin(values) * 2 + 1)
    values = torch.arange(1 << 20, dtype=torch.float32).cuda()
    for _ in range(STEPS):
        values = step(values)
    return [values.cpu().numpy()]


def torch_loader():
    """The workers are forked from a process that already uses the GPU."""
    torch, model = torch_model()
    loader = torch.utils.data.DataLoader(torch.randn(STEPS * 64, 3, 32, 32), batch_size=64,
                                         num_workers=2, pin_memory=True,
                                         multiprocessing_context="fork")
    return train(torch, model, loader)


def cupy_kernels():
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream.ptds:
        for _ in range(STEPS):
            values = cupy.sin(values)
        return [values.get()]


def cupy_fft():
    """Every kernel here is cuFFT's."""
    import cupy
    import numpy
    from cupy.cuda import cufft

    values = cupy.asarray(numpy.arange(4096, dtype=numpy.complex64))
    output, plan = cupy.empty_like(values), cufft.Plan1d(4096, cufft.CUFFT_C2C, 1)
    for _ in range(STEPS):
        plan.fft(values, output, cufft.CUFFT_FORWARD)
    return [output.get()]


def jax_jit():
    """Small whole numbers, so that the result does not depend on which kernels XLA picks."""
    import jax
    import numpy

    step = jax.jit(lambda matrix: (matrix @ matrix.T + 1) % 7)
    matrix = jax.device_put((numpy.arange(256 * 256) % 5).astype("float32").reshape(256, 256))
    for _ in range(STEPS):
        matrix = step(matrix)
    return [numpy.asarray(matrix)]


def check_size(limit, *sizes):
    assert set(sizes) == {limit}, f"the limit is {limit}, and the GPU seems to have {sizes}"


def fill(allocate, out_of_memory, limit):
    """Allocates until that fails. The context and the libraries may take 1 GiB of the limit."""
    pieces = []
    try:
        while len(pieces) * PIECE <= limit:
            pieces.append(allocate())
    except out_of_memory:
        assert len(pieces) * PIECE >= limit - (1 << 30), f"only {len(pieces)} pieces fit"
        return pieces
    raise AssertionError("the limit does not hold")


def limited_torch():
    """Runs out of memory, empties the cache and goes on, with whichever allocator is configured."""
    torch, model = torch_model()
    limit = int(sys.argv[2])
    check_size(limit, torch.cuda.mem_get_info()[1],
               torch.cuda.get_device_properties(0).total_memory)

    def allocate():
        return torch.ones(PIECE, dtype=torch.uint8, device="cuda")

    count = len(fill(allocate, torch.cuda.OutOfMemoryError, limit))

    # The cached pieces are each too small for this, so PyTorch must give them back by itself.
    whole = torch.ones((count - 2) * PIECE, dtype=torch.uint8, device="cuda")
    del whole
    torch.cuda.empty_cache()
    assert torch.cuda.mem_get_info()[0] >= (count - 2) * PIECE, "the cache was not refunded"
    results = train(torch, model, torch.randn(STEPS, 64, 3, 32, 32))
    held.extend(fill(allocate, torch.cuda.OutOfMemoryError, limit)[:-2])
    return results


def limited_graph():
    """With the cudaMallocAsync allocator, a captured allocation is a node of the graph."""
    import torch

    limit, total = int(sys.argv[2]), torch.zeros(1, device="cuda")

    def replay(size):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            total.add_(torch.ones(size, dtype=torch.uint8, device="cuda")[-1])
        held.append(graph)
        graph.replay()

    replay(limit // 2)
    assert total.item() == 1 and torch.cuda.mem_get_info()[0] <= limit // 2, "it was not counted"
    try:
        replay(limit)
    except RuntimeError as error:
        assert "out of memory" in str(error), error
        return []
    raise AssertionError("the limit does not hold")


def limited_jax():
    """JAX preallocates three quarters of what it takes for the GPU's memory."""
    import jax

    results, limit = jax_jit(), int(sys.argv[2])
    taken = jax.devices()[0].memory_stats()["bytes_limit"]
    assert limit // 2 <= taken <= limit * 0.76, f"JAX took {taken} of {limit}"
    return results


def nvml_total():
    library, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    first, second = (ctypes.c_uint64 * 3)(), (ctypes.c_uint64 * 5)(40 | 2 << 24)
    assert not (library.nvmlInit_v2()
                or library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
                or library.nvmlDeviceGetMemoryInfo(device, first)
                or library.nvmlDeviceGetMemoryInfo_v2(device, second))
    return first[0], second[1]


def limited_cupy():
    """Also asks NVML, and asks for stacks that cannot fit."""
    import cupy

    limit, runtime = int(sys.argv[2]), cupy.cuda.runtime
    check_size(limit, runtime.memGetInfo()[1], *nvml_total())
    gpu = cupy.cuda.Device().attributes
    threads = gpu["MultiProcessorCount"] * gpu["MaxThreadsPerMultiProcessor"]
    try:
        runtime.deviceSetLimit(runtime.cudaLimitStackSize, 2 * limit // threads // 16 * 16)
        raise AssertionError("the stacks were not counted")
    except runtime.CUDARuntimeError as error:
        assert error.status == 2, error
    results = cupy_kernels()
    held.extend(fill(lambda: cupy.cuda.alloc(PIECE), cupy.cuda.memory.OutOfMemoryError, limit))
    return results


def count_sms():
    """Launches far more blocks than fit at once, so that every allowed SM runs some."""
    import cupy

    record = cupy.RawKernel(r"""extern "C" __global__ void record(unsigned *sms) {
        asm volatile("mov.u32 %0, %%smid;" : "=r"(sms[blockIdx.x]));
        __nanosleep(20000);
    }""", "record")
    sms = cupy.empty(16384, dtype=cupy.uint32)
    record((sms.size,), (256,), (sms,))
    print("ran on", len(set(sms.get().tolist())), "SMs", flush=True)
    return []


def serve_eagerly():
    """Serves requests of many tiny kernels, until standard input ends."""
    import cupy

    values = cupy.zeros(256, dtype=cupy.float32)
    while not select.select([sys.stdin], [], [], 0.005)[0]:
        for _ in range(2000):
            values += 1
        cupy.cuda.Device().synchronize()
    return []


def rival(backend):
    """Fills a buffer every 20 ms, straight through the vendor's library."""
    def call(function, *arguments):
        result = function(*arguments)
        assert result == 0, f"{function.__name__} gave {result}"

    buffer, size = ctypes.c_void_p(), ctypes.c_size_t(64 << 20)
    if backend == "cuda":
        library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        call(library.cuInit, 0)
        call(library.cuDevicePrimaryCtxRetain, ctypes.byref(context), 0)
        call(library.cuCtxSetCurrent, context)
        allocate, fill, wait = (library.cuMemAlloc_v2, library.cuMemsetD8Async,
                                library.cuStreamSynchronize)
    else:
        library = ctypes.CDLL("libamdhip64.so")
        allocate, fill, wait = (library.hipMalloc, library.hipMemsetAsync,
                                library.hipStreamSynchronize)
    call(allocate, ctypes.byref(buffer), size)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        call(fill, buffer, 1, size, None)
        call(wait, None)


if __name__ == "__main__":
    if sys.argv[1] == "rival":
        rival(sys.argv[2])
    else:
        digest = hashlib.sha256(b"".join(part.tobytes() for part in globals()[sys.argv[1]]()))
        print("digest", digest.hexdigest(), flush=True)
        sys.stdin.read()
