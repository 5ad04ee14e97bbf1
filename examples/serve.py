#!/usr/bin/env python3
"""Serves a PyTorch model to two classes of request, and prints each class's latencies.

    gpuarbctl run --name trainer --priority -10 -- python3 train.py &
    gpuarbctl run --name server -- python3 serve.py
"""
import argparse
import asyncio
import collections
import operator
import statistics
import time

import torch

import gpuarb

WIDTH = 1024


async def infer(model: torch.nn.Module, batch: torch.Tensor, queue: gpuarb.Queue,
                label: str) -> gpuarb.Receipt:
    stream = torch.cuda.Stream()
    async with queue.request(stream=stream, label=label) as request:
        # The current stream belongs to the thread, so this block must not await.
        with torch.cuda.stream(stream), torch.inference_mode():
            output = model(batch).sum(dim=1).to("cpu", non_blocking=True)
    await asyncio.to_thread(stream.synchronize)
    if not output.isfinite().all():
        raise ArithmeticError(f"{label} has a bad result")
    return await request.receipt()


async def serve(model: torch.nn.Module, queue: gpuarb.Queue, name: str, rows: int, every: float,
                seconds: float) -> None:
    """Stands for a front end, which starts a task for each request as it arrives."""
    batch = torch.randn(rows, WIDTH, device="cuda")
    torch.cuda.synchronize()
    tasks: list[asyncio.Task[gpuarb.Receipt]] = []
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        tasks.append(asyncio.create_task(infer(model, batch, queue, f"{name}-{len(tasks)}")))
        await asyncio.sleep(every)

    receipts = await asyncio.gather(*tasks)
    outcomes = collections.Counter(receipt.outcome for receipt in receipts)
    median = statistics.median(receipt.latency for receipt in receipts)
    worst = max(receipts, key=operator.attrgetter("latency"))
    print(f"{name}: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}; "
          f"median {median * 1e3:.2f} ms, worst {worst.latency * 1e3:.2f} ms ({worst.label})")


def warm_up(model: torch.nn.Module, rows: int) -> None:
    """PyTorch has a pool of 32 streams, and its first use of each allocates memory."""
    for _ in range(32):
        with torch.cuda.stream(torch.cuda.Stream()), torch.inference_mode():
            model(torch.zeros(rows, WIDTH, device="cuda")).sum(dim=1).to("cpu", non_blocking=True)
    torch.cuda.synchronize()


async def main(seconds: float) -> None:
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).cuda().eval()
    torch.cuda.synchronize()
    for rows in 8, 2048:
        warm_up(model, rows)

    with gpuarb.Client() as client:
        chat = client.queue("chat", priority=50, deadline=0.05)
        bulk = client.queue("bulk", priority=10, deadline=1)
        await asyncio.gather(serve(model, chat, "chat", 8, 0.01, seconds),
                             serve(model, bulk, "bulk", 2048, 0.05, seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serves two classes of request.")
    parser.add_argument("--seconds", type=float, default=10)
    asyncio.run(main(parser.parse_args().seconds))
