"""The rows in which two trainers have a minimum each. See docs/internals/benchmarks.md."""

import contextlib
import time
from collections.abc import Iterator, Sequence

import report
import trials
from harness import TRAINER_RUNS, Role, Setup
from processes import Program
from report import Goal
from trials import Plan, Requests

MINIMUM_PERCENT, TOLERANCE_POINTS = 20, 2
SETTLING_S, MEASURED_S = 1.5, 6

# A request takes 0.8 ms on an H100, so this server needs 15% of that GPU.
LIGHT_REQUESTS = Requests("vit graph", 5.3)


def load(setup: Setup, server: str, trainer: str) -> list[Program]:
    """Each trainer is in its own run, since the processes of one run would share one minimum."""
    return setup.load((Role.URGENT, server), (Role.FIRST_TRAINER, trainer),
                      (Role.SECOND_TRAINER, trainer))


def set_minimums(setup: Setup, value: str) -> None:
    for name in TRAINER_RUNS:
        setup.harness.ask_daemon("set", name, "--min", value)


@contextlib.contextmanager
def minimums(setup: Setup) -> Iterator[None]:
    """The runs outlast the row, so their minimums are taken away again."""
    try:
        set_minimums(setup, str(MINIMUM_PERCENT))
        yield
    finally:
        set_minimums(setup, "none")


def report_shares(rates: Sequence[float], solo_per_s: float, goal: Goal) -> None:
    for index, per_s in enumerate(rates):
        report.figure(f"trainer {index + 1}", "gpuarb", "/s", per_s, solo_per_s, goal)


def measure_light(setup: Setup, trainer: str, solo_per_s: float, plan: Plan) -> None:
    """The same programs run first without minimums, and then with them."""
    server, *trainers = load(setup, LIGHT_REQUESTS.workload, trainer)
    without = trials.serve(setup, "no minimums", server, LIGHT_REQUESTS, plan, trainers)
    with minimums(setup):
        served = trials.serve(setup, "minimums", server, LIGHT_REQUESTS, plan, trainers)
    report.figure("p50", "gpuarb", "us", served.p50_us, without.p50_us)
    report.figure("p99", "gpuarb", "us", served.p99_us, without.p99_us, Goal(1.1))
    report_shares(served.steps_per_s, solo_per_s, Goal(at_least=MINIMUM_PERCENT / 100))


def measure_saturated(setup: Setup, trainer: str, solo_per_s: float) -> None:
    server, *trainers = load(setup, "saturated server", trainer)
    server_solo_per_s = trials.solo_rate(server, 1)
    with minimums(setup):
        began = trials.start_repeating([*trainers, server]) + SETTLING_S
        time.sleep(SETTLING_S + MEASURED_S)
        served, *trained = (trials.step_rate(ends, began, began + MEASURED_S)
                            for ends in trials.stop_repeating([server, *trainers]))
    report_shares(trained, solo_per_s, Goal(at_least=(MINIMUM_PERCENT - TOLERANCE_POINTS) / 100,
                                            at_most=(MINIMUM_PERCENT + TOLERANCE_POINTS) / 100))
    report.figure("server", "gpuarb", "/s", served, server_solo_per_s)
