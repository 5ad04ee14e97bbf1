"""The rows that move a program's GPU memory to the host and back."""

import json
import statistics
import time

import report
import trials
from harness import SWAPPABLE_QUEUE, Harness, Role, Sharing
from processes import Program, TrialError
from report import Goal

GIB = 1 << 30
SERVER_BYTES, LARGE_SERVER_BYTES = 17 * GIB, 50 * GIB
EVICT_AFTER_S = 5  # as ../daemon.c configures it
ROUNDS = 3
SERVER, TRAINER = "resnet graph", "resnet training"


def swapped_bytes(harness: Harness) -> int:
    status = json.loads(harness.ask_daemon("status", "--json"))
    return sum(process["swapped_bytes"] for process in status["gated_memory"])


def check_intact(program: Program, before: object) -> None:
    if program.call("checksums") != before:
        raise TrialError(f"{program.workload}: its memory has changed")


def timed_eviction(harness: Harness) -> float:
    began = time.monotonic()
    harness.ask_daemon("evict", SWAPPABLE_QUEUE)
    return time.monotonic() - began


def measure_rate(harness: Harness) -> None:
    """Each way is timed as a user sees it: the whole command, and the delay to a request."""
    with harness.setup(Sharing.GPUARB) as setup:
        server, plain = setup.load((Role.SWAPPABLE_SERVER, SERVER), (Role.UNMANAGED, SERVER))
        plain_out, plain_in = plain.call("time_pinned_copies", SERVER_BYTES)
        checksums = server.call("hold", SERVER_BYTES)
        resident_s = server.call("time_request")
        report.figure("first eviction", "gpuarb", "s", timed_eviction(harness),
                      goal=Goal(2, absolute=True))
        moved = swapped_bytes(harness)
        out_s, back_s = [], []
        for _ in range(ROUNDS):
            back_s.append(server.call("time_request") - resident_s)
            out_s.append(timed_eviction(harness))
        check_intact(server, checksums)
    for name, seconds, plain_rate in ("out", out_s, plain_out), ("back", back_s, plain_in):
        report.figure(name, "gpuarb", "GB/s", moved / statistics.median(seconds) / 1e9,
                      plain_rate / 1e9, Goal(at_least=0.85))


def time_first_answer(harness: Harness, server: Program, least_swapped: int) -> float:
    """Waits until the programs that have been idle since the last request can be evicted."""
    time.sleep(EVICT_AFTER_S + 1.5)
    if swapped_bytes(harness) < least_swapped:
        raise TrialError("the server was not evicted")
    return float(server.call("time_request"))


def measure_answer(harness: Harness) -> None:
    with harness.setup(Sharing.GPUARB) as setup:
        server, trainer = setup.load((Role.SWAPPABLE_SERVER, SERVER),
                                     (Role.SWAPPABLE_NEIGHBOUR, TRAINER))
        checksums = server.call("hold", SERVER_BYTES)
        timed_eviction(harness)
        trainer_checksums = trainer.call("fill_gpu")
        trials.start_repeating([trainer])
        answers = [time_first_answer(harness, server, SERVER_BYTES - GIB) for _ in range(ROUNDS)]
        check_intact(server, checksums)
        trials.stop_repeating([trainer])
        check_intact(trainer, trainer_checksums)
    report.figure("slowest answer", "gpuarb", "s", max(answers), goal=Goal(0.8, absolute=True))


def measure_turns(harness: Harness) -> None:
    with harness.setup(Sharing.GPUARB) as setup:
        servers = setup.load(*[(Role.SWAPPABLE_SERVER, SERVER)] * 2)
        if not LARGE_SERVER_BYTES < servers[0].call("free_bytes") < 2 * LARGE_SERVER_BYTES:
            report.send("skip", text="it needs a GPU that holds one server of 50 GiB, and not two")
            return
        checksums = [servers[0].call("hold", LARGE_SERVER_BYTES)]
        time.sleep(EVICT_AFTER_S)
        checksums.append(servers[1].call("hold", LARGE_SERVER_BYTES))
        answers = []
        for turn in range(ROUNDS):
            answers.append(time_first_answer(harness, servers[turn % 2], GIB))
            check_intact(servers[turn % 2], checksums[turn % 2])
    report.figure("slowest answer", "gpuarb", "s", max(answers), goal=Goal(1.2, absolute=True))
