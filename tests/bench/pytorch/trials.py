"""The ways to measure programs that are already loaded."""

import bisect
import json
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import report
from harness import SERVER_QUEUE, Harness, Setup
from processes import Program, TrialError, cpu_seconds

PEER_LIMIT_S = 20
STARVED_AFTER_S = 0.5
RECORDED_S = 3


@dataclass(frozen=True)
class Requests:
    workload: str
    gap_ms: float
    periodic: bool = False

    @property
    def gap_s(self) -> float:
        return self.gap_ms / 1000


@dataclass(frozen=True)
class Plan:
    """The warm-up ends when both of its bounds are reached, and the measurement when either is."""
    requests: int
    limit_s: float
    warm_up_requests: int = 0
    warm_up_s: float = 0


@dataclass
class Served:
    """A figure that was not measured is NaN."""
    samples: int = 0
    cut_short: bool = False
    p50_us: float = math.nan
    p99_us: float = math.nan
    seconds: float = math.nan
    cpu_percent: float = math.nan
    steps_per_s: list[float] = field(default_factory=list)  # of each neighbour


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[len(values) * percent // 100]


def step_rate(ends: list[float], began: float, ended: float) -> float:
    """Counts the whole steps within the window or, if there is none, those that overlap it."""
    first, last = bisect.bisect_left(ends, began), bisect.bisect_right(ends, ended) - 1
    if last <= first:
        first, last = max(first - 1, 0), min(last + 1, len(ends) - 1)
    return (last - first) / (ends[last] - ends[first]) if last > first else 0


def start_repeating(programs: Sequence[Program]) -> float:
    """Starts each program after the previous one's first step, and returns the time when the last
    program's first step ended.
    """
    began = time.monotonic()
    for program in programs:
        program.send("repeat")
        began = program.receive()
    return began


def stop_repeating(programs: Sequence[Program]) -> list[list[float]]:
    """Returns the end of each step of each program."""
    for program in programs:
        program.send("stop")
    return [program.receive() for program in programs]


def solo_rate(program: Program, seconds: float) -> float:
    began = start_repeating([program])
    time.sleep(seconds)
    ends, = stop_repeating([program])
    return step_rate(ends, began, began + seconds)


def start_serving(setup: Setup, server: Program, requests: Requests, plan: Plan) -> float:
    """Returns the time when the warm-up ended."""
    warm_up_s = max(plan.warm_up_s, plan.warm_up_requests * requests.gap_s)
    server.send("serve", requests.gap_s, requests.periodic, plan.warm_up_requests, plan.warm_up_s,
                plan.requests, plan.limit_s)
    if setup.gated and setup.harness.options.breakdown:
        time.sleep(0.85 * warm_up_s)  # late in the warm-up, once gpuarbd has settled
        with report.attempt("status"):
            print(setup.harness.ask_daemon("status"), file=sys.stderr, flush=True)
    return server.receive(warm_up_s)


def serve(setup: Setup, name: str, server: Program, requests: Requests, plan: Plan,
          neighbours: Sequence[Program] = (), trace: Path | None = None) -> Served:
    """Times requests beside the neighbours. With `trace`, also records the last few seconds."""
    pids = [program.pid for program in (server, *neighbours)]
    pids += [setup.harness.options.daemon] if setup.gated else []
    start_repeating(neighbours)
    began = start_serving(setup, server, requests, plan)
    cpu_before, cpu_began = cpu_seconds(pids), time.monotonic()
    starved = not server.channel.has_input(plan.limit_s + STARVED_AFTER_S)
    cpu_percent = 100 * (cpu_seconds(pids) - cpu_before) / (time.monotonic() - cpu_began)
    if trace:
        with report.attempt("record"):
            last_ms = 1000 * min(RECORDED_S, time.monotonic() - began)
            setup.harness.ask_daemon("record", "-o", str(trace), "--last", f"{last_ms:.0f}ms")
    step_ends = stop_repeating(neighbours)  # which also lets a starved request end
    answer = server.receive()
    latencies, ended = answer["latencies"], answer["ended"]
    served = Served(len(latencies), starved or len(latencies) < plan.requests,
                    1e6 * percentile(latencies, 50), 1e6 * percentile(latencies, 99), ended - began,
                    cpu_percent, [step_rate(ends, began, ended) for ends in step_ends])
    report.trial(name, samples=served.samples, p50_us=served.p50_us, p99_us=served.p99_us,
                 seconds=served.seconds)
    return served


def recorded_p50_us(trace: Path) -> float:
    records = map(json.loads, trace.read_text().splitlines())
    latencies = [job["receipt"]["end_ns"] - job.get("release_ns", 0) for job in records
                 if job["type"] == "job" and job["queue"] == SERVER_QUEUE
                 and job["receipt"]["outcome"] in ("ok", "late")]
    if not latencies:
        raise TrialError("the recording has no job of the server's")
    return percentile(latencies, 50) / 1000


def simulated_p50_us(harness: Harness, trace: Path) -> float:
    run = json.loads(harness.gpuarbctl("replay", str(trace), "--simulate", "--json"))["runs"][0]
    queues = {queue["name"]: queue for queue in run["queues"]}
    return queues[SERVER_QUEUE]["latency"]["p50_ns"] / 1000


def recovery_s(ends: list[float], began: float, ended: float, least_per_s: float) -> float:
    """The time from `began` after which every second or so of whole steps has that rate.

    If even the last second falls short, this is the time until `ended`.
    """
    ends = ends[max(bisect.bisect_left(ends, began) - 1, 0):bisect.bisect_right(ends, ended)]
    recovered = ended
    for first in reversed(range(len(ends))):
        last = bisect.bisect_left(ends, ends[first] + 1)
        if last < len(ends):
            if (last - first) / (ends[last] - ends[first]) < least_per_s:
                break
            recovered = ends[first]
        elif ends[first] + 1 + 1 / least_per_s < ended:
            break  # the step that was running at the end was itself too slow
    return max(0, recovered - began)
