"""A server or a trainer that knows nothing of gpuarb: `program.py serve|train MODEL`.

Each line of input is a JSON array of a method's name and arguments, and gets a line in answer.
The GPU is untouched until the first.
"""

import json
import random
import select
import sys
import time

import torch
import torchvision  # noqa: F401 (slow, so it loads while nothing is being timed)

import models

PERIOD_S = 0.025
WARM_UP_REQUESTS = 12


def answer(value: object) -> None:
    print(json.dumps(value), flush=True)


class Server:
    def __init__(self, model: str) -> None:
        torch.set_grad_enabled(False)
        self.requests = models.REQUESTS[model]()

    def timed(self, kind: str) -> float:
        began = time.monotonic()
        self.requests[kind]()
        torch.cuda.current_stream().synchronize()
        return time.monotonic() - began

    def warm_up(self) -> None:
        answer([self.timed(kind) for kind in self.requests])

    def serve(self, kind: str, periodic: bool, count: int) -> None:
        arrivals = random.Random(1)
        latencies, due = [], time.monotonic()
        for number in range(-WARM_UP_REQUESTS, count):
            if number == 0:
                began = time.monotonic()
            due += PERIOD_S if periodic else arrivals.uniform(0.015, 0.035)
            time.sleep(max(0.001, due - time.monotonic()))
            latencies.append(self.timed(kind))
        answer({"latencies": latencies[WARM_UP_REQUESTS:], "window": [began, time.monotonic()]})

    def flood(self, kind: str, seconds: float) -> None:
        for _ in range(WARM_UP_REQUESTS):
            self.timed(kind)
        count, began = 0, time.monotonic()
        while time.monotonic() < began + seconds:
            self.timed(kind)
            count += 1
        answer(count / (time.monotonic() - began))


class Trainer:
    def __init__(self, model: str) -> None:
        self.step = models.TRAINING[model]()

    def warm_up(self) -> None:
        answer([self.step() for _ in range(3)])

    def train(self) -> None:
        self.step()
        answer("under way")
        self.step_ends = []
        while not select.select([sys.stdin], [], [], 0)[0]:
            self.step()
            self.step_ends.append(time.monotonic())

    def stop(self) -> None:
        answer(self.step_ends)


def main(role: str, model: str) -> None:
    program = None
    answer("imported")
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        program = program or {"serve": Server, "train": Trainer}[role](model)
        getattr(program, method)(*arguments)
    if program:
        torch.cuda.synchronize()  # MPS suffers from a client that leaves with work in flight


if __name__ == "__main__":
    main(*sys.argv[1:])
