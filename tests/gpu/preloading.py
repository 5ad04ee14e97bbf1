"""Gates PyTorch through /etc/ld.so.preload alone: `preloading.py BUILD`.

That file is written only in a private mount namespace. Where there can be none, the checks are
skips.
"""
import importlib.util
import sys
from functools import partial

from frameworks import Case, Limited, judge, judge_limit
from rig import main, report_checks

EAGER = Case("preloaded-torch", "torch_eager", "torch", ("plain",))
LIMITED = Limited("preloaded-limit", "limited_torch", "torch", 2048)
SLICE = "preloaded-time-slice"
DEFAULT_SLICE_NS = 2_048_000


def judge_slice(rig, rival, gated):
    """Only the gate's ioctl() can have found the handles that setting a slice needs."""
    def slice_ns():
        return (rig.queue(gated.label) or {}).get("time_slice_ns")

    gated.digest()
    if rig.status()["devices"][0].get("no_preemption"):
        raise rival.failure(f"cannot preempt: {rig.status()['devices'][0]['no_preemption']}")
    gated.until(lambda: 0 < (slice_ns() or 0) < DEFAULT_SLICE_NS)
    return [f"{slice_ns() // 1000} us"]


def start_checks(rig):
    rival = rig.start_preloaded("rival", ["rival", rig.backend], "priority=50")
    rival.until(lambda: rig.queue("rival"))
    native = rig.start("native", [EAGER.function])
    gated = rig.start_preloaded(EAGER.name, [EAGER.function], "priority=-10")
    checks = {EAGER.name: partial(judge, rig, EAGER, native, gated)}
    if rig.backend == "cuda":
        limited = rig.start_preloaded(LIMITED.name, [LIMITED.function, str(LIMITED.mib << 20)],
                                      f"priority=-10,memory={LIMITED.mib}MiB")
        checks[LIMITED.name] = partial(judge_limit, rig, LIMITED, limited)
        checks[SLICE] = partial(judge_slice, rig, rival, gated)
    return checks


def run_checks(rig, totals):
    can_run = rig.backend != "cpu" and importlib.util.find_spec("torch") and rig.preloading
    report_checks([LIMITED.name, SLICE, EAGER.name], start_checks(rig) if can_run else {}, totals)


if __name__ == "__main__":
    sys.exit(main("preloading", "framework_cases.py", run_checks))
