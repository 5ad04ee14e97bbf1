"""A private gpuarbd on the machine's GPU, and the programs that a check runs under it."""
import collections
import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIMEOUT_S = 90
MPS_CONTROL = "nvidia-cuda-mps-control"
ENVIRONMENT = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "GPUARB_DEBUG": "gate",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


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
    def __init__(self, build, cases_script, cleanup):
        self.cases_script = str(Path(__file__).with_name(cases_script))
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

    @functools.cached_property
    def preloading(self):
        """Words that run a command in a private mount namespace, whose /etc/ld.so.preload names
        the stub. They are None if this machine allows no such namespace."""
        etc = self.folder / "etc"
        subprocess.run(["cp", "-a", "/etc/.", etc], stderr=subprocess.DEVNULL)
        (etc / "ld.so.preload").unlink(missing_ok=True)  # the copy of a link would lead outside
        (etc / "ld.so.preload").write_bytes(
            subprocess.check_output([*self.control, "run", "--", "printenv", "LD_PRELOAD"]))
        for user in [], ["--map-root-user"]:
            words = ["unshare", *user, "--mount", "sh", "-c",
                     'mount --bind "$0" /etc && exec "$@"', str(etc)]
            if subprocess.run([*words, "true"], stderr=subprocess.DEVNULL).returncode == 0:
                return words
        return None

    def start_preloaded(self, label, arguments, terms):
        """Starts a program that nothing wraps, and that only /etc/ld.so.preload gates."""
        return self.start_under(self.preloading, label, arguments, {
            "GPUARB_SOCKET": self.control[-1], "GPUARB_CONTRACT": f"name={label},{terms}"})

    def start(self, label, arguments, priority=None, environment=(), contract=()):
        gate = [*self.control, "run", "--strict", "--name", label, f"--priority={priority}",
                *contract, "--"]
        return self.start_under(gate if priority is not None else [], label, arguments, environment)

    def start_under(self, words, label, arguments, environment):
        caches = {name: f"{self.folder}/{label}" for name in
                  ("CUPY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
        return Program(self, label, [*words, sys.executable, self.cases_script, *arguments],
                       {**caches, **dict(environment)})


def report_checks(names, checks, totals):
    """Runs each name's function, which returns lines to print. A name with none is a skip."""
    for name in names:
        try:
            if name in checks:
                print(f"ok   {name}", *checks[name](), sep="\n     ", flush=True)
            else:
                print(f"skip {name}")
            totals["passed" if name in checks else "skipped"] += 1
        except Failure as failure:
            print(f"FAIL {name}: {failure}", flush=True)
            totals["failed"] += 1


def main(title, cases_script, run_checks):
    totals = collections.Counter()
    try:
        with contextlib.ExitStack() as cleanup:
            build = sys.argv[1] if len(sys.argv) > 1 else "build"
            run_checks(Rig(build, cases_script, cleanup), totals)
    except Failure as failure:
        print(f"FAIL {failure}")
        totals["failed"] += 1
    counts = [totals[outcome] for outcome in ("passed", "failed", "skipped")]
    print("{}: {} passed, {} failed, {} skipped".format(title, *counts))
    if os.environ.get("TEST_TOTALS"):
        with open(os.environ["TEST_TOTALS"], "a") as file:
            print(*counts, file=file)
    return 1 if totals["failed"] else 0
