"""Messages to gpuarb-bench (../pytorch.c), which prints the table, keeps the JSON and runs MPS."""

import contextlib
import functools
import math
import socket
import sys
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from channel import Channel
from processes import TrialError

MPS_TIMEOUT_S = 60


@dataclass(frozen=True)
class Goal:
    """The same as struct goal in ../bench.h."""
    at_most: float = 0
    at_least: float = 0
    absolute: bool = False
    advisory: bool = False


NO_GOAL = Goal()


@functools.cache
def bench() -> Channel:
    return Channel(socket.socket(fileno=sys.stdin.fileno()))


def send(kind: str, **fields: object) -> None:
    measured = {key: value for key, value in fields.items()
                if not (isinstance(value, float) and not math.isfinite(value))}
    bench().send({"kind": kind, **measured})


def figure(name: str, variant: str, unit: str, value: float, baseline: float = math.nan,
           goal: Goal = NO_GOAL) -> None:
    send("figure", name=name, variant=variant, unit=unit, value=value, baseline=baseline,
         **asdict(goal))


def trial(name: str, **figures: float) -> None:
    send("trial", name=name, **figures)


def failure(name: str, text: str) -> None:
    send("failure", name=name, text=text[:250])


@contextlib.contextmanager
def attempt(name: str) -> Iterator[None]:
    """Reports a failure of the block under this name, and lets the row go on."""
    try:
        yield
    except TrialError as error:
        failure(name, str(error))
    except Exception as error:
        traceback.print_exc()
        failure(name, f"{type(error).__name__}: {error}")


@contextlib.contextmanager
def running_mps() -> Iterator[str | None]:
    """Gives the folder of MPS's pipes, or None where there is no MPS."""
    send("start_mps")
    try:
        yield bench().receive(MPS_TIMEOUT_S)
    finally:
        send("stop_mps")


def mps_has_served() -> bool:
    send("check_mps")
    return bool(bench().receive(MPS_TIMEOUT_S))
