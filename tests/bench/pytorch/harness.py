"""The ways to share the GPU, and the harness that starts programs under each."""

import argparse
import contextlib
import enum
import subprocess
from collections.abc import Iterator

import report
from processes import TIMEOUT_S, ForkServer, Program, TrialError, end_programs

PERIOD_MS = 10
SERVER_QUEUE = "server"
SWAPPABLE_QUEUE = "swappable-server"  # `evict` refuses a name that an earlier row's run has too
TRAINER_RUNS = ("trainer-1", "trainer-2")


class Sharing(enum.Enum):
    GPUARB = "gpuarb"
    TIME_SLICED = "time-sliced"
    MPS = "MPS"


class Role(enum.Enum):
    """Each value is the role's options to `gpuarbctl run`."""
    URGENT = f"--name {SERVER_QUEUE} --priority 50"
    PERIODIC = f"--name {SERVER_QUEUE} --priority 50 --period {PERIOD_MS}ms"
    NEIGHBOUR = "--name neighbour --priority -10"
    FIRST_TRAINER = f"--name {TRAINER_RUNS[0]} --priority -10"
    SECOND_TRAINER = f"--name {TRAINER_RUNS[1]} --priority -10"
    LIMITED = f"{URGENT} --memory 60GiB"
    SWAPPABLE_SERVER = f"--name {SWAPPABLE_QUEUE} --priority 50 --swappable"
    SWAPPABLE_NEIGHBOUR = f"{NEIGHBOUR} --swappable"
    UNMANAGED = ""


class NoMps(Exception):
    pass


class Harness:
    """What all the rows of a run share: its options, and a fork server for each role."""

    def __init__(self, options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        self.options = options
        self.fork_servers: dict[Role, ForkServer] = {}
        for role in Role:
            gate = [options.gpuarbctl, "run", "--strict", "--socket", options.socket,
                    *role.value.split(), "--"]
            self.fork_servers[role] = ForkServer([] if role is Role.UNMANAGED else gate)
            stack.callback(self.fork_servers[role].close)
        for server in self.fork_servers.values():
            server.await_import()

    def gpuarbctl(self, *arguments: str) -> str:
        ran = subprocess.run([self.options.gpuarbctl, *arguments], stdin=subprocess.DEVNULL,
                             capture_output=True, text=True, timeout=TIMEOUT_S)
        if ran.returncode != 0:
            raise TrialError(f"gpuarbctl {arguments[0]}: {ran.stderr.strip()}")
        return ran.stdout

    def ask_daemon(self, command: str, *arguments: str) -> str:
        return self.gpuarbctl(command, "--socket", self.options.socket, *arguments)

    @contextlib.contextmanager
    def setup(self, sharing: Sharing) -> Iterator["Setup"]:
        """Ends the programs and MPS on exit, since gpuarbd would adapt even to an idle context."""
        with contextlib.ExitStack() as stack:
            mps_folder = None
            if sharing is Sharing.MPS:
                mps_folder = stack.enter_context(report.running_mps())
                if not mps_folder:
                    raise NoMps
            setup = Setup(self, sharing, mps_folder)
            stack.callback(end_programs, setup.programs)
            yield setup


class Setup:
    """A set of programs that share the GPU in one way."""

    def __init__(self, harness: Harness, sharing: Sharing, mps_folder: str | None) -> None:
        self.harness, self.sharing, self.mps_folder = harness, sharing, mps_folder
        self.gated = sharing is Sharing.GPUARB
        self.programs: list[Program] = []

    def start(self, role: Role, workload: str) -> Program:
        variables = {}
        if self.mps_folder and role is not Role.UNMANAGED:
            variables = {"CUDA_MPS_PIPE_DIRECTORY": self.mps_folder,
                         "CUDA_MPS_CLIENT_PRIORITY": "1" if role is Role.NEIGHBOUR else "0"}
        fork_server = self.harness.fork_servers[role if self.gated else Role.UNMANAGED]
        self.programs.append(fork_server.fork(workload, variables))
        return self.programs[-1]

    def load(self, *parts: tuple[Role, str]) -> list[Program]:
        """Starts the programs together, and returns when all are warm and idle."""
        programs = [self.start(role, workload) for role, workload in parts]
        for program in programs:
            program.send("warm_up")
        for program in programs:
            program.receive()
        if self.mps_folder and not report.mps_has_served():
            raise NoMps
        return programs
