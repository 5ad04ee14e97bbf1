"""Measures a server beside a trainer: alone, time-sliced, under MPS and under `gpuarbctl run`.

It prints a JSON object of trials by name. All the programs import PyTorch at once, at the start;
one under gpuarb touches the GPU only when its turn comes, and leaves afterwards.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PATIENCE_S = 120
SOLO_S = 1.0
SOLO_TURNS = 3
EXIT_NOT_FOUND = 127


class Program:
    def __init__(self, role: str, model: str, prefix: list[str]) -> None:
        self.command = [*prefix, sys.executable, str(Path(__file__).with_name("program.py")), role,
                        model]
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True)

    def send(self, *message: object) -> None:
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def receive(self, seconds: float = 0) -> Any:
        ready = select.select([self.process.stdout], [], [], PATIENCE_S + seconds)[0]
        line = ready[0].readline() if ready else ""
        if not line:
            sys.exit(f"no answer from {' '.join(self.command)}")
        return json.loads(line)

    def ask(self, *message: object, seconds: float = 0) -> Any:
        self.send(*message)
        return self.receive(seconds)

    def close(self) -> None:
        if self.process.returncode is not None:
            return
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def cpu_seconds(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def step_rate(trainer: Program, window: list[float]) -> float:
    ends = [end for end in trainer.ask("stop") if window[0] <= end <= window[1]]
    return (len(ends) - 1) / (ends[-1] - ends[0]) if len(ends) > 1 else 0


def training_rate(trainer: Program) -> float:
    trainer.ask("train")
    began = time.monotonic()
    time.sleep(2 * SOLO_S)
    return step_rate(trainer, [began, time.monotonic()])


def request_rate(kind: str, server: Program) -> float:
    return float(server.ask("flood", kind, SOLO_S))


class Comparison:
    def __init__(self, options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        self.options, self.stack = options, stack
        self.programs: list[Program] = []
        self.trials: dict[str, dict[str, float]] = {}

    def start(self, role: str, *prefix: str) -> Program:
        self.programs.append(Program(role, self.options.model, list(prefix)))
        self.stack.callback(self.programs[-1].close)
        return self.programs[-1]

    def start_gated(self, role: str, *contract: str) -> Program:
        return self.start(role, self.options.gpuarbctl, "run", "--strict", "--socket",
                          self.options.socket, *contract, "--")

    def start_under_mps(self, role: str, priority: int) -> Program:
        return self.start(role, "env", f"CUDA_MPS_PIPE_DIRECTORY={self.options.mps}",
                          f"CUDA_MPS_CLIENT_PRIORITY={priority}")

    def keep(self, name: str, **figures: float) -> None:
        self.trials[name] = figures
        if self.options.verbose:
            print(f"  {name:28}", *(f"{key} {value:.1f} " for key, value in figures.items()),
                  file=sys.stderr, flush=True)

    def serve(self, name: str, server: Program, kind: str, trainer: Program | None = None,
              periodic: bool = False, has_goal: bool = True) -> None:
        count = self.options.samples if has_goal else self.options.peer_samples
        pids = [self.options.daemon, *(each.process.pid for each in (server, trainer) if each)]
        if trainer:
            trainer.ask("train")
        cpu, began = cpu_seconds(pids), time.monotonic()
        served = server.ask("serve", kind, periodic, count, seconds=count / 10)
        cpu_percent = 100 * (cpu_seconds(pids) - cpu) / (time.monotonic() - began)
        latencies = sorted(served["latencies"])
        self.keep(f"{kind}, {name}", samples=count, p50_us=latencies[count // 2] * 1e6,
                  p99_us=latencies[count * 99 // 100] * 1e6, cpu_percent=cpu_percent,
                  steps_per_s=step_rate(trainer, served["window"]) if trainer else 0)

    def solo(self, work: str, rate: Callable[[Program], float], native: Program,
             gated: Program) -> None:
        turns = [(rate(native), rate(gated)) for _ in range(SOLO_TURNS)]
        for name, rates in zip(("native", "gpuarb"), zip(*turns)):
            self.keep(f"{work}, {name}", per_s=statistics.median(rates))

    def run(self) -> None:
        full = self.options.model == "resnet"
        kinds = ["graph", "eager"] if full else ["graph"]
        peers = {"time-sliced": (self.start("serve"), self.start("train"))}
        if self.options.mps:
            peers["MPS"] = self.start_under_mps("serve", 0), self.start_under_mps("train", 1)
        trainer = self.start_gated("train", "--priority", "-10")
        first = list(self.programs)
        server = self.start_gated("serve", "--priority", "50")
        if full:
            periodic = self.start_gated("serve", "--priority", "50", "--period", "25ms")
            overlapping = self.start_gated("serve", "--priority", "50", "--overlap")
            holding = self.start_gated("serve", "--priority", "50", "--no-overlap")

        for program in self.programs:
            program.receive()
        for program in first:
            program.send("warm_up")
        for program in first:
            program.receive()

        native_server, native_trainer = peers["time-sliced"]
        self.solo("training", training_rate, native_trainer, trainer)
        self.serve("alone", native_server, "graph")
        for kind in kinds if full else []:
            self.solo(f"{kind} flood", partial(request_rate, kind), native_server, server)
        server.ask("warm_up")
        for kind in reversed(kinds):
            self.serve("gpuarb", server, kind, trainer)
        server.close()
        if full:
            for name, program, kind in (("periodic", periodic, "graph"),
                                        ("overlap", overlapping, "eager"),
                                        ("no-overlap", holding, "eager")):
                program.ask("warm_up")
                self.serve(name, program, kind, trainer, program is periodic,
                           has_goal=program is not holding)
                program.close()
        for kind in kinds:
            for name, (peer_server, peer_trainer) in peers.items():
                self.serve(name, peer_server, kind, peer_trainer,
                           has_goal=(kind, name) == ("eager", "time-sliced"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet", "transformer"])
    parser.add_argument("--gpuarbctl", required=True)
    parser.add_argument("--socket", required=True)
    parser.add_argument("--daemon", type=int, required=True, help="its pid")
    parser.add_argument("--samples", type=int, required=True)
    parser.add_argument("--peer-samples", type=int, required=True)
    parser.add_argument("--mps", default="", help="the pipe folder of a running MPS")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    if not all(map(importlib.util.find_spec, ["torch", "torchvision"])):
        sys.exit(EXIT_NOT_FOUND)
    with contextlib.ExitStack() as stack:
        comparison = Comparison(options, stack)
        comparison.run()
    print(json.dumps(comparison.trials))


if __name__ == "__main__":
    main()
