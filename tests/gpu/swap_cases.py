"""Unmodified GPU programs for swapping.py: `swap_cases.py CASE`.

Each says when it has begun, works for a few seconds, and prints a digest of its results.
"""
import hashlib
import os
import sys
import time

STEPS = 40


def steps():
    for step in range(STEPS):
        yield step
        if step == 0:
            print("has begun", flush=True)
        time.sleep(0.05)


def torch_model():
    import torch
    from torch import nn

    torch.manual_seed(1)
    torch.use_deterministic_algorithms(True)
    model = nn.Sequential(nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 64, 3),
                          nn.ReLU(), nn.Flatten(), nn.Linear(64 * 28 * 28, 1024), nn.ReLU(),
                          nn.Linear(1024, 1)).cuda()
    return torch, model, torch.optim.Adam(model.parameters(), 1e-4, capturable=True)


def training():
    """The batches differ in size and the cache is emptied, so memory keeps coming and going."""
    torch, model, optimizer = torch_model()
    losses = []
    for step in steps():
        batch = torch.randn(256 + 64 * (step % 5), 3, 32, 32).cuda()
        optimizer.zero_grad()
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach().cpu().numpy())
        if step % 7 == 0:
            torch.cuda.empty_cache()
    return losses


def expandable_segments():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return training()


def captured_training():
    """The graph has a copy node as well as kernels, and is captured while evictions go on."""
    torch, model, optimizer = torch_model()
    source, batch = torch.randn(2, 256, 3, 32, 32).cuda()
    graph, side, losses = torch.cuda.CUDAGraph(), torch.cuda.Stream(), []

    def train():
        batch.copy_(source)
        optimizer.zero_grad()
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for step in steps():
            if step == 5:
                with torch.cuda.graph(graph):
                    loss = train()
            if step < 5:
                loss = train()
            else:
                source.copy_(torch.randn(source.shape))
                graph.replay()
            losses.append(loss.cpu().numpy())
    return losses


def compiled():
    import torch

    step = torch.compile(lambda values: torch.sin(values) * 2 + 1)
    values = torch.arange(1 << 24, dtype=torch.float32).cuda()
    for _ in steps():
        values = step(values)
    return [values.cpu().numpy()]


def cupy_arrays():
    import cupy

    values = cupy.arange(1 << 22, dtype=cupy.float32).reshape(2048, 2048)
    for step in steps():
        values = cupy.sin(cupy.fft.fft2(values @ values).real)
        if step % 7 == 0:
            cupy.get_default_memory_pool().free_all_blocks()
    return [values.get()]


def jax_preallocated():
    """Small whole numbers, so that the result does not depend on which kernels XLA picks."""
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="true", XLA_PYTHON_CLIENT_MEM_FRACTION="0.02")
    import jax
    import numpy

    step = jax.jit(lambda matrix: jax.lax.fori_loop(0, 3, lambda _, m: (m @ m.T + 1) % 7, matrix))
    matrix = jax.device_put((numpy.arange(1 << 20) % 5).astype("float32").reshape(1024, 1024))
    for _ in steps():
        matrix = step(matrix).copy()
    return [numpy.asarray(matrix)]


def nccl():
    import torch
    from torch import distributed

    values = torch.arange(1 << 22).cuda()
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    distributed.all_reduce(values)
    for _ in steps():
        distributed.all_reduce(values)
    distributed.destroy_process_group()
    return [values.cpu().numpy()]


def legacy_ipc():
    import torch

    try:
        torch.ones(1 << 22).cuda().untyped_storage()._share_cuda_()
    except RuntimeError as error:
        print("refused:", error)
    return []


if __name__ == "__main__":
    digest = hashlib.sha256(b"".join(part.tobytes() for part in globals()[sys.argv[1]]()))
    print("digest", digest.hexdigest(), flush=True)
