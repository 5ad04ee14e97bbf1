"""The rows of unmodified PyTorch and JAX programs. docs/internals/benchmarks.md describes each.

gpuarb-bench starts this once, and sends it the name of each row to measure.
"""

import argparse
import contextlib
import importlib.util
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import minimums
import report
import swapping
import trials
from harness import PERIOD_MS, Harness, NoMps, Role, Setup, Sharing
from processes import Program
from report import NO_GOAL, Goal
from trials import Plan, Requests, Served

SOLO_S = 2
SOLO_TURNS, SOLO_TURN_S = 7, 0.4
ALONE_LIMIT_S = 12  # enough for 300 requests at the longest gap

# gpuarbd surveys the GPU's processes once a second, and the gate learns from the requests.
GATED_WARM_UP = {"warm_up_s": 1.5, "warm_up_requests": 60}

RESNET_GRAPH, VIT_GRAPH = Requests("resnet graph", 10), Requests("vit graph", 10)
TRAINER = "resnet training"


@dataclass(frozen=True)
class Pair:
    requests: Requests
    neighbours: tuple[str, ...]  # all of one workload
    p99: Goal = NO_GOAL
    share: float = 0  # the fraction of its solo rate that each neighbour should keep
    p50: Goal = NO_GOAL
    against_time_slicing: bool = False  # compare the p99 with time-slicing, not the server alone

    def parts(self) -> list[tuple[Role, str]]:
        return [(Role.PERIODIC if self.requests.periodic else Role.URGENT, self.requests.workload),
                *((Role.NEIGHBOUR, workload) for workload in self.neighbours)]


class Run:
    """Plans the trials of a run, and keeps the baselines that its rows share."""

    def __init__(self, harness: Harness) -> None:
        self.harness, self.options = harness, harness.options
        self.alone: dict[Requests, Served] = {}
        self.solo: dict[str, float] = {}
        self.peers = [Sharing.TIME_SLICED, Sharing.MPS] if self.options.peer_samples else []

    def full_plan(self, requests: Requests, **warm_up: float) -> Plan:
        samples = self.options.samples
        return Plan(samples, trials.PEER_LIMIT_S + 2 * samples * requests.gap_s, **warm_up)

    def plan(self, setup: Setup, requests: Requests) -> Plan:
        """Time-slicing and MPS get no warm-up, where the server could starve for ever."""
        if setup.gated:
            return self.full_plan(requests, **GATED_WARM_UP)
        return Plan(self.options.peer_samples, trials.PEER_LIMIT_S)

    def attempt(self, sharing: Sharing, measure: Callable[[Setup], None]) -> None:
        with report.attempt(sharing.value), contextlib.suppress(NoMps):
            with self.harness.setup(sharing) as setup:
                measure(setup)

    def measure_alone(self, setup: Setup, server: Program, requests: Requests) -> None:
        if requests not in self.alone:
            plan = Plan(self.options.samples, ALONE_LIMIT_S, warm_up_s=0.2)
            self.alone[requests] = trials.serve(setup, f"{requests.workload}, alone", server,
                                                requests, plan)

    def measure_solo_rate(self, program: Program) -> None:
        if program.workload not in self.solo:
            self.solo[program.workload] = trials.solo_rate(program, SOLO_S)

    def need_baselines(self, neighbour: str, requests: Requests | None = None) -> None:
        """Loads only the programs whose baselines are still missing."""
        parts = [] if neighbour in self.solo else [(Role.NEIGHBOUR, neighbour)]
        if requests and requests not in self.alone:
            parts.append((Role.URGENT, requests.workload))
        with report.attempt("baselines"), self.harness.setup(Sharing.TIME_SLICED) as setup:
            for program in setup.load(*parts):
                if requests and program.workload == requests.workload:
                    self.measure_alone(setup, program, requests)
                else:
                    self.measure_solo_rate(program)

    def report_latency(self, variant: str, requests: Requests, served: Served,
                       p50: Goal = NO_GOAL, p99: Goal = NO_GOAL) -> None:
        alone = self.alone.get(requests, Served())
        report.figure("p50", variant, "us", served.p50_us, alone.p50_us, p50)
        report.figure("p99", variant, "us", served.p99_us, alone.p99_us, p99)
        if served.cut_short:
            report.figure("requests", variant, "", served.samples)
            if variant == Sharing.GPUARB.value:
                report.failure(variant, "the requests did not all end within the time limit")

    def report_rate(self, name: str, variant: str, workload: str, per_s: float,
                    goal: Goal = NO_GOAL) -> None:
        report.figure(name, variant, "/s", per_s, self.solo.get(workload, math.nan), goal)


def report_pair(run: Run, pair: Pair, sharing: Sharing, results: dict[Sharing, Served]) -> None:
    if sharing not in results:
        return
    served, sliced = results[sharing], results.get(Sharing.TIME_SLICED, Served())
    variant, gated = sharing.value, sharing is Sharing.GPUARB
    goals = (pair.p50, pair.p99) if gated else ()
    run.report_latency(variant, pair.requests, served, *goals)
    excused = False
    if gated and pair.against_time_slicing:
        report.figure("p99 over sliced", variant, "us", served.p99_us, sliced.p99_us, Goal(1))
        excused = served.p99_us <= 0.9 * sliced.p99_us
    for index, (workload, per_s) in enumerate(zip(pair.neighbours, served.steps_per_s)):
        run.report_rate(f"neighbour {index + 1}" if index else "neighbour", variant, workload,
                        per_s, Goal(at_least=pair.share, advisory=excused) if gated else NO_GOAL)
    report.figure("all CPU", variant, "%", served.cpu_percent)
    if gated:
        report.figure("extra CPU", variant, "points", served.cpu_percent - sliced.cpu_percent,
                      goal=Goal(10, absolute=True))


def measure_pair(pair: Pair, run: Run, row: str) -> None:
    results: dict[Sharing, Served] = {}
    trace = Path(run.options.traces) / f"{row}.jsonl"
    trace.unlink(missing_ok=True)

    def measure(setup: Setup) -> None:
        server, *neighbours = setup.load(*pair.parts())
        plan = run.plan(setup, pair.requests)
        if setup.sharing is Sharing.TIME_SLICED:
            run.measure_alone(setup, server, pair.requests)
            run.measure_solo_rate(neighbours[0])
            plan = run.full_plan(pair.requests) if pair.against_time_slicing else plan
        results[setup.sharing] = trials.serve(setup, setup.sharing.value, server, pair.requests,
                                              plan, neighbours, trace if setup.gated else None)

    if run.peers or pair.against_time_slicing:
        run.attempt(Sharing.TIME_SLICED, measure)
    else:
        run.need_baselines(pair.neighbours[0], pair.requests)
    run.attempt(Sharing.GPUARB, measure)
    report_pair(run, pair, Sharing.GPUARB, results)
    if trace.exists():
        with report.attempt("simulation"):
            report.figure("simulated p50", "gpuarb", "us",
                          trials.simulated_p50_us(run.harness, trace),
                          trials.recorded_p50_us(trace), Goal(at_least=0.85, at_most=1.15))
    report_pair(run, pair, Sharing.TIME_SLICED, results)
    if run.peers:
        run.attempt(Sharing.MPS, measure)
        report_pair(run, pair, Sharing.MPS, results)


def measure_busy(run: Run, row: str) -> None:
    """A second trainer, which gpuarb does not manage, joins a server and a trainer."""
    least_share, recovery_limit_s, watched_s = 0.35, 5, 3

    def measure(setup: Setup) -> None:
        variant = setup.sharing.value
        settling_s = recovery_limit_s if setup.gated else 0  # only gpuarb adapts
        server, trainer = setup.load((Role.URGENT, VIT_GRAPH.workload), (Role.NEIGHBOUR, TRAINER))
        trials.start_repeating([trainer])
        until_stopped = Plan(1_000_000, 120, **(GATED_WARM_UP if setup.gated else {}))
        trials.start_serving(setup, server, VIT_GRAPH, until_stopped)
        intruder = setup.start(Role.UNMANAGED, TRAINER)
        began = trials.start_repeating([intruder])  # its first step mostly loads libraries
        time.sleep(settling_s + watched_s)
        ended = time.monotonic()
        server.send("stop")
        ends, intruder_ends = trials.stop_repeating([trainer, intruder])
        server.receive()  # the row fails if the server has died
        if setup.gated and TRAINER in run.solo:
            report.figure("back to 35%", variant, "s",
                          trials.recovery_s(ends, began, ended, least_share * run.solo[TRAINER]),
                          goal=Goal(recovery_limit_s, absolute=True))
        run.report_rate("neighbour", variant, TRAINER,
                        trials.step_rate(ends, began + settling_s, ended),
                        Goal(at_least=least_share) if setup.gated else NO_GOAL)
        run.report_rate("unmanaged", variant, TRAINER,
                        trials.step_rate(intruder_ends, began + settling_s, ended))

    run.need_baselines(TRAINER)
    for sharing in (Sharing.GPUARB, *run.peers):
        run.attempt(sharing, measure)


def measure_light(run: Run, row: str) -> None:
    """A process that gpuarb does not manage has 1 ms of work in every 16, on a saturated GPU."""
    requests = Requests("resnet graph", 16, periodic=True)

    def measure(setup: Setup) -> None:
        variant = setup.sharing.value
        # The trainer starts first, because it may never end a step once the server has started.
        light, *others = setup.load((Role.UNMANAGED, requests.workload), (Role.NEIGHBOUR, TRAINER),
                                    (Role.URGENT, "saturated server"))
        served = trials.serve(setup, variant, light, requests, run.plan(setup, requests), others)
        run.report_latency(variant, requests, served,
                           p99=Goal(6000, absolute=True) if setup.gated else NO_GOAL)
        run.report_rate("neighbour", variant, TRAINER, served.steps_per_s[0])
        report.figure("server", variant, "/s", served.steps_per_s[1])

    run.need_baselines(TRAINER, requests)
    for sharing in (Sharing.GPUARB, *run.peers):
        run.attempt(sharing, measure)


def measure_min_light(run: Run, row: str) -> None:
    run.need_baselines(TRAINER)
    plan = run.full_plan(minimums.LIGHT_REQUESTS, **GATED_WARM_UP)
    run.attempt(Sharing.GPUARB,
                lambda setup: minimums.measure_light(setup, TRAINER, run.solo[TRAINER], plan))


def measure_min_saturated(run: Run, row: str) -> None:
    run.need_baselines(TRAINER)
    run.attempt(Sharing.GPUARB,
                lambda setup: minimums.measure_saturated(setup, TRAINER, run.solo[TRAINER]))


def report_overhead(run: Run, name: str, variant: str, role: Role, workload: str, goal: Goal,
                    idlers: int = 0) -> None:
    """A gated and a native program take turns, so that the host's changing speed affects both."""
    with report.attempt(name), run.harness.setup(Sharing.GPUARB) as setup:
        programs = setup.load((Role.UNMANAGED, workload), *[(role, workload)] * (1 + idlers))[:2]
        turns = [[trials.solo_rate(program, SOLO_TURN_S) for program in programs]
                 for _ in range(SOLO_TURNS)]
        native, gated = map(statistics.median, zip(*turns))
        report.figure(name, variant, "/s", gated, native, goal)


def measure_solo(run: Run, row: str) -> None:
    """What the gate costs a program that has no rival."""
    goal = Goal(at_least=0.99)
    report_overhead(run, "training", "gpuarb", Role.NEIGHBOUR, TRAINER, goal)
    report_overhead(run, "graph flood", "gpuarb", Role.URGENT, "resnet graph", goal)
    report_overhead(run, "eager flood", "gpuarb", Role.URGENT, "resnet eager", goal)
    report_overhead(run, "eager flood", "idle equal", Role.URGENT, "resnet eager", NO_GOAL,
                    idlers=1)


def measure_memory_solo(run: Run, row: str) -> None:
    goal = Goal(at_least=0.98)
    for variant, role in ("limited", Role.LIMITED), ("swappable", Role.SWAPPABLE_SERVER):
        report_overhead(run, "training", variant, role, TRAINER, goal)
        report_overhead(run, "eager flood", variant, role, "resnet eager", goal)


PAIRS = {
    "torch": Pair(RESNET_GRAPH, (TRAINER,), Goal(1.35), 0.87),
    "torch-vit": Pair(VIT_GRAPH, ("llama training",), Goal(1.4), 0.88),
    "torch-graphed": Pair(VIT_GRAPH, ("graphed training",), Goal(1.4), 0.88),
    "torch-llm": Pair(Requests("llama decoding", 40), ("llama training",), Goal(1.4), 0.70),
    "torch-copies": Pair(Requests("camera frame", 10), ("overlapped copies",), Goal(1.35), 0.84),
    "torch-batch": Pair(Requests("vgg batch", 25), ("long kernels",), Goal(1.1), 0.70),
    "torch-eager": Pair(Requests("resnet eager", 22), (TRAINER,), share=0.85,
                        against_time_slicing=True),
    "torch-eager-llm": Pair(Requests("llama eager", 40), ("llama training",), share=0.85,
                            against_time_slicing=True),
    "torch-two": Pair(VIT_GRAPH, (TRAINER, TRAINER), Goal(1500, absolute=True), 0.41),
    "torch-periodic": Pair(Requests("resnet graph", PERIOD_MS, periodic=True), (TRAINER,),
                           Goal(1.15), p50=Goal(1.05)),
    "torch-decode": Pair(Requests("gpt2 decoding", 25), ("gpt2 training",)),
    "diffusion": Pair(Requests("dit sampling", 15), ("dit training",)),
    "recommendation": Pair(Requests("dlrm ranking", 4), ("dlrm training",)),
    "molecules": Pair(Requests("jax potential", 4), ("jax simulation",)),
}
ROWS: dict[str, Callable[[Run, str], None]] = {
    **{name: partial(measure_pair, pair) for name, pair in PAIRS.items()},
    "torch-busy": measure_busy,
    "torch-light": measure_light,
    "torch-solo": measure_solo,
    "min-light": measure_min_light,
    "min-saturated": measure_min_saturated,
    "memory-solo": measure_memory_solo,
    "swap-rate": lambda run, row: swapping.measure_rate(run.harness),
    "swap-answer": lambda run, row: swapping.measure_answer(run.harness),
    "swap-turns": lambda run, row: swapping.measure_turns(run.harness),
}
COMMON_PACKAGES = ("torch", "torchvision", "transformers")
ROW_PACKAGES = {"torch-batch": ("cupy",), "molecules": ("jax",)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuarbctl", required=True)
    parser.add_argument("--socket", required=True)
    parser.add_argument("--daemon", type=int, required=True, help="its pid")
    parser.add_argument("--traces", required=True, help="the folder for recordings")
    parser.add_argument("--samples", type=int, required=True)
    parser.add_argument("--peer-samples", type=int, required=True)
    parser.add_argument("--breakdown", action="store_true")
    return parser.parse_args()


def requested_rows() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            yield report.bench().receive()


def missing_packages(*extra: str) -> list[str]:
    return [name for name in (*COMMON_PACKAGES, *extra) if not importlib.util.find_spec(name)]


def main() -> None:
    options = parse_options()
    with contextlib.ExitStack() as stack:
        run = None if missing_packages() else Run(Harness(options, stack))
        for row in requested_rows():
            missing = missing_packages(*ROW_PACKAGES.get(row, ()))
            if run and not missing:
                with report.attempt(row):
                    ROWS[row](run, row)
            else:
                report.send("skip", text=f"python3 lacks {', '.join(missing)}")
            report.send("end")


if __name__ == "__main__":
    main()
