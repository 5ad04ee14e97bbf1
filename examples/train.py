#!/usr/bin/env python3
"""A trainer that fills the GPU and knows nothing of gpuarb. serve.py shows how to run it."""
import argparse
import time

import torch

WIDTH = 4096


def train(seconds: float) -> None:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).cuda()
    batch = torch.randn(2048, WIDTH, device="cuda")
    until, step = time.monotonic() + seconds, 0
    while time.monotonic() < until:
        loss = model(batch).square().mean()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.01 * parameter.grad
        model.zero_grad()
        value = loss.item()
        if step % 20 == 0:
            print(f"step {step}: loss {value:.3g}", flush=True)
        step += 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trains a model until the time is up.")
    parser.add_argument("--seconds", type=float, default=30)
    try:
        train(parser.parse_args().seconds)
    except KeyboardInterrupt:
        pass
