#!/usr/bin/env python3
"""A model server that knows nothing of gpuarb. It makes up its requests and prints their latency.

    gpuarbctl run --priority -10 -- python3 train.py &
    gpuarbctl run -- python3 infer.py
"""
import argparse
import statistics
import time

import torch

WIDTH = 4096
ROWS = 512
IDLE_SECONDS = 0.01


def answer(model: torch.nn.Module, batch: torch.Tensor) -> float:
    """Returns the request's latency in seconds."""
    start = time.monotonic()
    with torch.inference_mode():
        model(batch)
    torch.cuda.synchronize()
    return time.monotonic() - start


def serve(seconds: float, period: float) -> None:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).cuda().eval()
    batch = torch.randn(ROWS, WIDTH, device="cuda")
    answer(model, batch)  # The first request loads the kernels, so it is not counted.

    latencies: list[float] = []
    until = time.monotonic() + seconds
    while not latencies or time.monotonic() < until:
        time.sleep(period - time.monotonic() % period if period else IDLE_SECONDS)
        latencies.append(answer(model, batch))
    p99 = sorted(latencies)[len(latencies) * 99 // 100]
    print(f"{len(latencies)} requests: median {statistics.median(latencies) * 1e3:.2f} ms, "
          f"p99 {p99 * 1e3:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answers requests until the time is up.")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--period", type=float, default=0, metavar="SECONDS",
                        help="start the requests at this fixed interval, as a camera would")
    arguments = parser.parse_args()
    serve(arguments.seconds, arguments.period)
