"""Measures one row of the group `features`: `features.py BUILD ROW`.

Prints a JSON list of figures. Each row uses a feature as its users do, with a daemon of its own on
the CPU back end or on the CUDA driver's double.
"""
import asyncio
import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time

REPEATS = 3  # the cheapest counts, since other load on the machine can only add to a cost
BUILD = os.path.abspath(sys.argv[1])

ctypes.CDLL(f"{BUILD}/lib/libgpuarb-client.so.0")
sys.path.insert(0, f"{BUILD}/python")
import gpuarb  # noqa: E402

NOOP = gpuarb.Launch("noop", [], elements=1)


def figure(name, variant, unit, value, at_most, baseline=None):
    """The goal is on the ratio if there is a baseline, and otherwise on the value."""
    return {"name": name, "variant": variant, "unit": unit, "value": value, "at_most": at_most,
            "baseline": baseline}


def milliseconds_of(function, *arguments, repeats=REPEATS):
    def once():
        began = time.perf_counter()
        function(*arguments)
        return 1000 * (time.perf_counter() - began)

    return min(once() for _ in range(repeats))


def run(*command, **options):
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
    if ended.returncode:
        sys.exit(f"{command} failed: {ended.stderr.decode()}")


def control(*arguments):
    run(f"{BUILD}/bin/gpuarbctl", *arguments)


@contextlib.contextmanager
def daemon(backend="cpu", **config):
    with tempfile.TemporaryDirectory(prefix="gpuarb-bench.") as folder:
        socket = os.environ["GPUARB_SOCKET"] = f"{folder}/socket"
        if backend == "cuda":
            os.environ.update(LD_LIBRARY_PATH=f"{BUILD}/tests/gate", CUDA_MPS_PIPE_DIRECTORY=folder)
        with open(f"{folder}/config.json", "w") as file:
            json.dump({"log_level": "error", **config}, file)
        with subprocess.Popen([f"{BUILD}/bin/gpuarbd", "--config", file.name, "--socket", socket,
                               "--backend", backend]) as process:
            try:
                while process.poll() is None and not os.path.exists(socket):
                    time.sleep(0.01)
                time.sleep(0.05)  # the daemon binds the socket just before it listens
                yield socket
            finally:
                process.terminate()


def usage():
    """The file is just under the size at which the daemon compacts it."""
    with daemon() as socket:
        with open(f"{socket}.usage.tsv", "w") as file:
            file.write("gpuarb-usage 1\n")
            for i in range(240_000):
                start_ms, name = 1000 * (int(time.time()) - 240_000 + i), i % 8000
                file.write(f"{start_ms}\t{start_ms + 900}\t0\t{i * 7919 % 10**9}\t{i}\t3\t0\t"
                           f"uid:{name % 500}\tc{name % 7}\tq{name}\t.\n")
        for key, *output in ("tenant",), ("queue",), ("queue", "--json"), ("queue", "--csv"):
            yield figure(f"by {key}", "".join(output), "ms",
                         milliseconds_of(control, "usage", "--by", key, *output), 250)


def many_queues():
    with daemon(), gpuarb.Client() as client:
        for i in range(4000):
            client.hosted_queue(f"q{i}").submit(NOOP).wait()
        for command in ("status",), ("status", "--json"), ("metrics",), ("pause", "q*"):
            yield figure(command[0], "".join(command[1:]), "ms",
                         milliseconds_of(control, *command), 250)
        yield figure("top", "two frames", "ms",
                     milliseconds_of(control, "top", "--count", "2", "--interval", "100ms"), 500)
        yield figure("status", "Python", "ms", milliseconds_of(client.status), 250)


def many_rules():
    classes = {f"c{i}": {"priority": i, "memory": "1MiB"} for i in range(64)}
    rules = [{"name": f"r{i}", "class": f"c{i % 64}",
              **({"user": str(5000 + i)} if i % 2 else {"cgroup": f"/jobs/{i}/*"})}
             for i in range(4096)]
    with daemon(classes=classes, rules=rules):
        for command, goal in ("reload", 500), ("restart", 500), ("cdi", 50), ("status", 50):
            yield figure(command, "", "ms", milliseconds_of(control, command), goal)


def start_up():
    def start(*command, **options):
        return milliseconds_of(lambda: run(*command, "true", **options), repeats=100)

    stub = {**os.environ, "LD_PRELOAD": f"{BUILD}/lib/gpuarb/libgpuarb-gate.so"}
    with daemon():
        native_ms = start()
        yield figure("the stub", "", "ms", start(env=stub) - native_ms, 0.3)
        yield figure("run", "", "ms",
                     start(f"{BUILD}/bin/gpuarbctl", "run", "--") - native_ms, 5)


def microseconds_per_call(run_options, *arguments):
    gate = [] if run_options is None else [f"{BUILD}/bin/gpuarbctl", "run", *run_options, "--"]
    return min(float(subprocess.check_output([*gate, f"{BUILD}/bench/gated-calls", *arguments]))
               for _ in range(REPEATS))


def allocations():
    with daemon("cuda"):
        for name, *sizes in ("100,000 live", "100000", "1"), ("16 threads", "20000", "16"):
            native_us = microseconds_per_call(None, "allocate", *sizes)
            for option in "--memory=1GiB", "--swappable":
                added_us = microseconds_per_call([option], "allocate", *sizes) - native_us
                yield figure(name, option.split("=")[0], "us", added_us, 10)


def open_leases():
    with daemon("cuda"):
        alone_us = microseconds_per_call([], "launch", "1")
        for count in "64", "1000":
            yield figure(f"{count} leases", "", "us",
                         microseconds_per_call([], "launch", count), 3, alone_us)


def waiting_tasks():
    async def request(queue):
        async with queue.request() as granted:
            await asyncio.sleep(0)
        await granted.receipt()

    async def job(queue):
        await queue.submit(NOOP).receipt()

    async def gather(task, queue, count):
        await asyncio.gather(*(task(queue) for _ in range(count)))

    with daemon(), gpuarb.Client() as client:
        for name, task, queue, count in (("1,000 requests", request, client.queue("r"), 1000),
                                         ("10,000 jobs", job, client.hosted_queue("j"), 10_000)):
            total_ms = milliseconds_of(lambda: asyncio.run(gather(task, queue, count)))
            yield figure(name, "each", "us", 1000 * total_ms / count, 250)


def tokens(count=10_000):
    with daemon(), gpuarb.Client(context="c") as first, gpuarb.Client(context="c") as second:
        producer, consumer = first.hosted_queue("producer"), second.hosted_queue("consumer")
        buffers, imported = [producer.device_buffer(1024) for _ in range(count)], []

        def share_buffers():
            imported.extend(consumer.import_buffer(buffer.export()) for buffer in buffers)

        def chain_jobs():
            for _ in range(count):
                last = consumer.submit(NOOP, after=[producer.submit(NOOP).export()])
            last.wait()

        for name, work, goal in ("a buffer", share_buffers, 50), ("two jobs", chain_jobs, 250):
            yield figure(name, "", "us", 1000 * milliseconds_of(work, repeats=1) / count, goal)


def policies():
    """500 periodic queues with different periods keep the device about half busy."""
    records = [{"type": "header", "format": "gpuarb-trace", "version": 1}]
    for i in range(500):
        period_ns = 50_000_000 + 100_003 * i
        records += [{"type": "queue", "name": f"q{i}", "period_ns": period_ns,
                     "deadline_ns": period_ns},
                    {"type": "job", "queue": f"q{i}", "count": 100, "every_ns": period_ns,
                     "steps": [{"kernel_ns": 60_000}]}]
    with tempfile.NamedTemporaryFile("w", prefix="gpuarb-bench.") as trace:
        print(*map(json.dumps, records), sep="\n", file=trace, flush=True)
        took = {policy: milliseconds_of(control, "replay", "--simulate", "--policy", policy,
                                        trace.name) for policy in ("arbiter", "edf", "rm")}
    for policy in "edf", "rm":
        yield figure(policy, "", "ms", took[policy], 1.5, took["arbiter"])


ROWS = usage, many_queues, many_rules, start_up, allocations, open_leases, waiting_tasks, tokens, \
    policies

if __name__ == "__main__":
    row, = (row for row in ROWS if row.__name__ == sys.argv[2].replace("-", "_"))
    print(json.dumps(list(row())))
