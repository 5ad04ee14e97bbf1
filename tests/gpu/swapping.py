"""Runs real frameworks natively, and swappable while they are evicted again and again:
`swapping.py BUILD`. Results must match bit for bit. A framework that is not installed is a skip.
"""
import importlib.util
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from rig import main, report_checks

LEAST_EVICTIONS = 5
MODULES = {
    "training": "torch",
    "expandable_segments": "torch",
    "captured_training": "torch",
    "compiled": "triton",
    "cupy_arrays": "cupy",
    "jax_preallocated": "jax",
    "nccl": "torch",
    "legacy_ipc": "torch",
}


def start(rig, case, swappable):
    if swappable:
        return rig.start(f"swappable-{case}", [case], 0, contract=["--swappable"])
    return rig.start(f"native-{case}", [case])


def evict_repeatedly(rig, program):
    """Returns what each `evict` printed, for those that worked and for those that did not."""
    outputs = {True: [], False: []}
    program.says("(has begun)")
    while program.process.poll() is None and time.monotonic() < rig.deadline:
        done = subprocess.run([*rig.control, "evict", program.label], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        outputs[done.returncode == 0].append(done.stdout.strip())
        time.sleep(0.08)
    return outputs[True], outputs[False]


def run_evicted(rig, case):
    native, swappable = start(rig, case, False), start(rig, case, True)
    outputs = evict_repeatedly(rig, swappable)
    if swappable.finish() != 0 or native.finish() != 0 or native.digest() != swappable.digest():
        raise swappable.failure(f"failed, or differs from the native run, after {outputs}")
    return swappable, *outputs


def judge_movable(rig, case):
    program, moved, refused = run_evicted(rig, case)
    moved = [output for output in moved if output.startswith("Moved")]
    if len(moved) < LEAST_EVICTIONS:
        raise program.failure(f"was evicted only {len(moved)} times: {set(refused)}")
    return [f"{len(moved)} evictions, such as: {moved[len(moved) // 2]}"]


def judge_nccl(rig, case):
    program, moved, refused = run_evicted(rig, case)
    if moved or not any("NCCL" in output for output in refused):
        raise program.failure(f"should have stayed on the GPU: {set(moved + refused)}")
    return refused[:1]


def judge_legacy_ipc(rig, case):
    program = start(rig, case, True)
    if program.finish() != 0 or not re.search(r"--swappable\n(?s:.*)refused",
                                              program.log.read_text()):
        raise program.failure("should have been refused, with a line that names the flag")
    return []


def run_checks(rig, totals):
    judges = {"nccl": judge_nccl, "legacy_ipc": judge_legacy_ipc}
    with ThreadPoolExecutor(len(MODULES)) as pool:
        checks = {case: pool.submit(judges.get(case, judge_movable), rig, case).result
                  for case, module in MODULES.items()
                  if rig.backend == "cuda" and importlib.util.find_spec(module)}
        report_checks(MODULES, checks, totals)


if __name__ == "__main__":
    sys.exit(main("swapping", "swap_cases.py", run_checks))
