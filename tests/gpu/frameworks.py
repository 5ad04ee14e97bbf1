"""Runs real frameworks natively and under `gpuarbctl run` beside a rival: `frameworks.py BUILD`.

Results must match bit for bit, and status must show the launches and nothing unpaced. All the
programs run at once. A framework that is not installed is a skip.
"""
import collections
import importlib.util
import re
import sys
import time
from functools import partial

from framework_cases import STEPS
from rig import Failure, main, report_checks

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
    used = sum(row["used_bytes"] for row in status["gated_memory"]
               if row["name"] == case.name or row["pid"] == limited.process.pid)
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
    report_checks(["processes", "cus-under-mps", *names, "overlap"], checks, totals)
    if cases and rival.finish() != 0:
        raise rival.failure("failed")


if __name__ == "__main__":
    sys.exit(main("frameworks", "framework_cases.py", run_checks))
