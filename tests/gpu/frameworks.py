"""Runs real frameworks natively and under `gpuarbctl run` beside a rival: `frameworks.py BUILD`.

Results must match bit for bit, and status must show the launches and nothing unpaced. All the
programs run at once. A framework that is not installed is a skip.
"""
import collections
import contextlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from framework_cases import STEPS

TIMEOUT_S = 90
CASES_SCRIPT = str(Path(__file__).with_name("framework_cases.py"))
MPS_CONTROL = "nvidia-cuda-mps-control"
ENVIRONMENT = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "GPUARB_DEBUG": "gate",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
KERNELS = ("plain", "extended", "cooperative", "graph")

# At least STEPS launches of these kinds must be seen.
Case = collections.namedtuple("Case", "name function module kinds mps", defaults=[False])
CASES = [
    Case("torch-compile", "torch_compile", "triton", KERNELS),
    Case("torch-eager", "torch_eager", "torch", ("plain",)),
    Case("torch-graph", "torch_graph", "torch", ("graph",)),
    Case("torch-loader", "torch_loader", "torch", ("copy",)),
    Case("cupy", "cupy_kernels", "cupy", ("plain",)),
    Case("cupy-fft", "cupy_fft", "cupy", KERNELS),
    Case("jax", "jax_jit", "jax", KERNELS),
    Case("torch-under-mps", "torch_eager", "torch", ("plain",), mps=True),
]

# Each has a limit of its own, so that the driver's figure for one is not mistaken for another's.
Limited = collections.namedtuple("Limited", "name function module mib environment", defaults=[()])
TORCH_ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"
LIMITED = [
    Limited("limit-cupy", "limited_cupy", "cupy", 1536),
    Limited("limit-torch", "limited_torch", "torch", 2048),
    Limited("limit-torch-expandable", "limited_torch", "torch", 2560,
            {TORCH_ALLOCATOR: "expandable_segments:True"}),
    Limited("limit-torch-async", "limited_torch", "torch", 3072,
            {TORCH_ALLOCATOR: "backend:cudaMallocAsync"}),
    Limited("limit-torch-graph", "limited_graph", "torch", 3584,
            {TORCH_ALLOCATOR: "backend:cudaMallocAsync"}),
    Limited("limit-jax", "limited_jax", "jax", 4608, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}),
]
COUNT_TOLERANCE = 16 << 20


class Failure(Exception):
    pass


class Program:
    def __init__(self, rig, label, command, environment=()):
        self.label, self.deadline, self.log = label, rig.deadline, rig.folder / f"{label}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log,
                env={**os.environ, **ENVIRONMENT, **dict(environment)})
        rig.cleanup.callback(self.finish)

    def failure(self, what):
        return Failure(f"{self.label} {what}:\n{self.log.read_text()[-1500:]}")

    def until(self, condition):
        while not (value := condition()):
            if self.process.poll() is not None:
                raise self.failure(f"ended with status {self.process.returncode}")
            if time.monotonic() > self.deadline:
                raise self.failure("is taking too long")
            time.sleep(0.1)
        return value

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.log.read_text()))[1]

    def digest(self):
        return self.says(r"digest (\w+)\n")

    def finish(self):
        self.process.stdin.close()
        try:
            return self.process.wait(max(5, self.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


class Rig:
    def __init__(self, build, cleanup):
        self.cleanup, self.deadline = cleanup, time.monotonic() + TIMEOUT_S
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuarb-")))
        self.control = [f"{build}/bin/gpuarbctl", "--socket", f"{self.folder}/socket"]
        (self.folder / "config").write_text("{}")
        daemon = Program(self, "gpuarbd", [f"{build}/bin/gpuarbd", *self.control[1:], "--config",
                                           f"{self.folder}/config"])
        cleanup.callback(daemon.process.terminate)
        device = daemon.until(self.status)["devices"][0]
        self.backend, self.cus = device["backend"], device["cus"]
        self.mps = None

    def status(self):
        done = subprocess.run([*self.control, "status", "--json"], capture_output=True)
        return done.returncode == 0 and json.loads(done.stdout)

    def queue(self, name):
        return next((queue for queue in self.status()["queues"] if queue["name"] == name), None)

    def ask_mps(self, *arguments, command=""):
        return subprocess.run([MPS_CONTROL, *arguments], input=command, text=True, timeout=30,
                              stdout=subprocess.PIPE if command else subprocess.DEVNULL,
                              env={**os.environ, **self.mps})

    def start_mps(self):
        """Starts MPS if it is available. Cleanup stops it only after its clients have ended."""
        if self.backend != "cuda" or not shutil.which(MPS_CONTROL):
            return
        (self.folder / "mps").mkdir()
        self.mps = dict.fromkeys(["CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"],
                                 f"{self.folder}/mps")
        if self.ask_mps("-d").returncode == 0:
            self.cleanup.callback(self.ask_mps, command="quit\n")
        else:
            self.mps = None

    def start(self, label, arguments, priority=None, environment=(), contract=()):
        gate = [*self.control, "run", "--strict", "--name", label, f"--priority={priority}",
                *contract, "--"]
        caches = {name: f"{self.folder}/{label}" for name in
                  ("CUPY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
        return Program(self, label, [*(gate if priority is not None else []), sys.executable,
                                     CASES_SCRIPT, *arguments], {**caches, **dict(environment)})


def judge(rig, case, native, gated):
    if native.digest() != gated.digest():
        raise gated.failure("differs from the native run")
    queue = rig.queue(case.name)
    if not queue or not queue["gate"]:
        raise gated.failure("was never seen to launch")
    if sum(queue["gate"]["launches"][kind] for kind in case.kinds) < STEPS:
        raise gated.failure(f"was seen to launch only {queue['gate']['launches']}")
    if case.mps and not re.search(r"\d", rig.ask_mps(command="get_server_list\n").stdout):
        raise gated.failure("did not run under MPS")
    if gated.finish() != 0:
        raise gated.failure(f"ended with status {gated.process.returncode}")

    summary = re.findall(r"gpuarb\[\d+\]: (.*)", gated.log.read_text())
    if queue["gate"]["unpaced"] or len(summary) != 2 or "; 0 unpaced calls" not in summary[0]:
        raise gated.failure(f"went unpaced, or was warned: {queue['gate']}")
    return summary


def judge_processes(rig, native, gated):
    native.digest()
    status = rig.status()
    listed = {process["pid"]: process for process in status["processes"]}
    lines = []
    for program, role in (native, "unmanaged"), (gated, "client"):
        found = listed.get(program.process.pid)
        if not found or found["role"] != role or not found["memory_bytes"]:
            raise Failure(f"{program.label}, pid {program.process.pid}, is not listed as {role} "
                          f"with its memory: {status['processes_note'] or listed}")
        lines.append(f"{program.label}: {role}, {found['memory_bytes'] >> 20} MiB")
    return lines


def judge_limit(rig, case, limited):
    """The driver's pids may be of another namespace, so its figures are matched by size."""
    limited.digest()
    time.sleep(1.5)  # the gate measures once a second
    status = rig.status()
    used = sum(row["used_bytes"] for row in status["gated_memory"] if row["name"] == case.name)
    figure = min((process["memory_bytes"] or 0 for process in status["processes"]),
                 key=lambda figure: abs(figure - used), default=0)
    line = f"counted {used >> 20} MiB of {case.mib}; the driver says {figure >> 20} MiB"
    if abs(used - figure) > COUNT_TOLERANCE or not 0 < used <= case.mib << 20:
        raise limited.failure(line)
    if case.module != "jax" and limited.log.read_text().count("--memory limit of") != 1:
        raise limited.failure("did not get one line that names the limit")
    if limited.finish() != 0:
        raise limited.failure(f"ended with status {limited.process.returncode}")
    return [line]


def judge_confinement(rig, confined):
    """MPS rounds its share to whole pairs of SMs."""
    used, asked = int(confined.says(r"ran on (\d+) SMs")), rig.cus // 4
    if abs(used - asked) > 2 or confined.finish() != 0:
        raise confined.failure(f"asked for {asked} SMs")
    return [f"asked for {asked} of {rig.cus} SMs, and ran on {used}"]


def judge_overlap(rig):
    """This check runs last, when the other programs have left the GPU."""
    server = rig.start("eager", ["serve_eagerly"], priority=60)
    queue = server.until(lambda: (found := rig.queue("eager")) and found["asked"]["overlap"]
                         and found)
    if server.finish() != 0:
        raise server.failure("failed")
    return [f"allowed unasked, within {queue['ok']} requests"]


def start_checks(rig, cases, rival):
    """Starts the programs, and returns a dict from each check's name to its function."""
    natives = {function: rig.start(f"native-{function}", [function])
               for function in {case.function for case in cases}}
    checks = {"processes": partial(judge_processes, rig, natives[cases[-1].function], rival)}
    for case in cases:
        gated = rig.start(case.name, [case.function], -10, rig.mps if case.mps else ())
        checks[case.name] = partial(judge, rig, case, natives[case.function], gated)
    for case in LIMITED:
        if rig.backend == "cuda" and importlib.util.find_spec(case.module):
            limited = rig.start(case.name, [case.function, str(case.mib << 20)], -10,
                                case.environment, [f"--memory={case.mib}MiB"])
            checks[case.name] = partial(judge_limit, rig, case, limited)
    if importlib.util.find_spec("cupy"):
        checks["overlap"] = partial(judge_overlap, rig)
    if rig.mps and importlib.util.find_spec("cupy"):
        confined = rig.start("confined", ["count_sms"], -10, rig.mps, [f"--cus={rig.cus // 4}"])
        checks["cus-under-mps"] = partial(judge_confinement, rig, confined)
    for program in natives.values():
        rig.cleanup.callback(program.process.stdin.close)  # so that they all end at once
    return checks


def run_checks(rig, totals):
    rig.start_mps()
    cases = [case for case in CASES
             if rig.backend != "cpu" and importlib.util.find_spec(case.module)
             and (rig.mps or not case.mps)]
    checks = {}
    if cases:
        rival = rig.start("rival", ["rival", rig.backend], priority=50)
        rival.until(lambda: rig.queue("rival"))
        checks = start_checks(rig, cases, rival)
    names = [case.name for case in (*LIMITED, *reversed(CASES))]
    for name in "processes", "cus-under-mps", *names, "overlap":
        try:
            if name in checks:
                print(f"ok   {name}", *checks[name](), sep="\n     ", flush=True)
            else:
                print(f"skip {name}")
            totals["passed" if name in checks else "skipped"] += 1
        except Failure as failure:
            print(f"FAIL {name}: {failure}", flush=True)
            totals["failed"] += 1
    if cases and rival.finish() != 0:
        raise rival.failure("failed")


def main():
    totals = collections.Counter()
    try:
        with contextlib.ExitStack() as cleanup:
            run_checks(Rig(sys.argv[1] if len(sys.argv) > 1 else "build", cleanup), totals)
    except Failure as failure:
        print(f"FAIL {failure}")
        totals["failed"] += 1
    counts = [totals[outcome] for outcome in ("passed", "failed", "skipped")]
    print("frameworks: {} passed, {} failed, {} skipped".format(*counts))
    if os.environ.get("TEST_TOTALS"):
        with open(os.environ["TEST_TOTALS"], "a") as file:
            print(*counts, file=file)
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
