"""Runs examples/serve.py beside examples/train.py: `serving.py BUILD`. It needs PyTorch."""
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from rig import Failure, Program, main, report_checks

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def start(rig, name, priority, script, seconds):
    build = Path(rig.control[0]).resolve().parents[1]
    paths = {"PYTHONPATH": build / "python", "LD_LIBRARY_PATH": build / "lib"}
    environment = {variable: os.pathsep.join(filter(None, [str(path), os.environ.get(variable)]))
                   for variable, path in paths.items()}
    return Program(rig, name, [*rig.control, "run", "--strict", "--name", name,
                               f"--priority={priority}", "--", sys.executable,
                               EXAMPLES / script, f"--seconds={seconds}"],
                   {**environment, "GPUARB_SOCKET": rig.control[2]})


def recorded_jobs(rig):
    trace = rig.folder / "trace.jsonl"
    subprocess.run([*rig.control, "record", "--last", "1min", "-o", trace], check=True,
                   capture_output=True)
    records = map(json.loads, trace.read_text().splitlines())
    return [record for record in records if record["type"] == "job"]


def judge_example(rig):
    trainer = start(rig, "trainer", -10, "train.py", 25)
    rig.cleanup.callback(trainer.process.send_signal, signal.SIGINT)
    server = start(rig, "server", 0, "serve.py", 4)
    if server.finish() != 0:
        raise server.failure("failed")
    trainer.says("(step 20)")
    summaries = re.findall(r"^(?:chat|bulk): .*", server.log.read_text(), re.M)
    if len(summaries) != 2 or re.search("unmanaged|failed|cancelled", "".join(summaries)):
        raise server.failure("did not have every request managed")

    jobs = recorded_jobs(rig)
    for name in "chat", "bulk":
        labels = [job.get("label", "") for job in jobs if job["queue"] == name]
        if len(labels) < 10 or not all(label.startswith(f"{name}-") for label in labels):
            raise Failure(f"the trace has the labels {labels[:10]} for {name}")
    if not any(job["queue"] == "trainer" and job["receipt"].get("held_ns") for job in jobs):
        raise trainer.failure("was never held for a request")
    return summaries


def run_checks(rig, totals):
    has_torch = rig.backend != "cpu" and importlib.util.find_spec("torch")
    report_checks(["example"], {"example": lambda: judge_example(rig)} if has_torch else {}, totals)


if __name__ == "__main__":
    sys.exit(main("serving", "serving.py", run_checks))
